// A live trading loop on SIMULATED prices, built from the protos alone.
//
//   ticktree predictor &
//   npm install && node live_trading.js [HOST:PORT] [BARS]
//
// Times are 64-bit nanoseconds, which a JavaScript number would round. They are BigInts here, and
// strings to and from gRPC. If the stream breaks, this stops; a desk would open another, and send
// again the ticks that had no reply, which is always safe.

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const HISTORY_BARS = 5000;
const BAR_NS = 120_000_000_000n;
// An idle stream gets heartbeats. After this long without a word, a halt may have been missed.
const CONTACT_MS = 1000;

const { PredictorService } = grpc.loadPackageDefinition(
  protoLoader.loadSync("ticktree/v1/predictor.proto", {
    includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
    longs: String,
    enums: String,
    defaults: true,
  }),
).ticktree.v1;

/** One instrument's stream. Await each `onPrice` before the next. */
class LiveFeed {
  fromTriggers = 0;
  #stream;
  #name;
  #onCorrection;
  #unanswered = [];
  #last = null;
  #heardAt = 0;
  #position = null;
  #failure = null;

  constructor(client, name, onCorrection) {
    this.#name = name;
    this.#onCorrection = onCorrection;
    this.#stream = client.streamDecisions();
    this.#stream.on("data", (response) => this.#hear(response));
    this.#stream.on("error", (error) => this.#fail(error));
    this.#stream.on("end", () => this.#fail(new Error("The stream has ended.")));
  }

  /** The target position after this price: at once if a trigger holds, else from the server. */
  async onPrice(timeNs, price, held) {
    if (this.#failure) throw this.#failure;
    const answer = this.#fromTrigger(timeNs, price, held);
    const tick = { timesNs: [timeNs.toString()], prices: [price], heldPositions: [held] };
    const reply = this.#send(tick, answer === null);
    // A halt may follow the reply at once, so take the latest position.
    if (answer === null) return reply.then(() => this.#position);
    reply.catch(() => {}); // The next call throws it.
    this.fromTriggers += 1;
    return (this.#position = answer);
  }

  /** Waits until the server has every tick, and returns the last decision. */
  async close() {
    if (this.#failure) throw this.#failure;
    await this.#send({}, false);
    this.#stream.end();
    return this.#last.decision;
  }

  #fromTrigger(timeNs, price, held) {
    // A trigger is for the one tick after the last reply.
    if (!this.#last?.trigger || this.#unanswered.length > 0) return null;
    const { trigger, decision } = this.#last;
    const holds =
      performance.now() - this.#heardAt < CONTACT_MS &&
      timeNs > BigInt(decision.timeNs) &&
      timeNs >= BigInt(trigger.validFromNs) &&
      timeNs <= BigInt(trigger.validUntilNs) &&
      Math.sign(held) === Math.sign(decision.position) &&
      Number.isFinite(price) &&
      price > 0;
    if (!holds) return null;
    if (price < trigger.badBelow || price > trigger.badAbove) return decision.position;
    if (price < trigger.downBelow) return trigger.positionDown;
    return price > trigger.upAbove ? trigger.positionUp : trigger.positionFlat;
  }

  #send(tick, awaited) {
    return new Promise((resolve, reject) => {
      this.#unanswered.push({ resolve, reject, awaited });
      this.#stream.write({ batches: [{ instrument: this.#name, ...tick }], triggers: true });
    });
  }

  #hear({ results: [result], pushed }) {
    this.#heardAt = performance.now();
    if (!result) return; // A heartbeat.
    if (result.error) return this.#fail(new Error(result.error.message));
    this.#last = result;
    const { position, control } = result.decision;
    const request = pushed ? null : this.#unanswered.shift();
    // An update gives way to the reply that is about to follow it, unless it is a halt.
    if (this.#unanswered.length === 0 || control === "CONTROL_HALT") {
      const corrected = !request?.awaited && position !== this.#position;
      this.#position = position;
      if (corrected) this.#onCorrection(result.decision);
    }
    request?.resolve();
  }

  #fail(error) {
    this.#failure ??= error;
    for (const { reject } of this.#unanswered.splice(0)) reject(this.#failure);
    this.#stream.cancel();
  }
}

/** Seeded two-minute bars in which a move beyond 2 bps tends to go on. */
function simulate(bars) {
  let seed = 1;
  const uniform = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  let [timeNs, price, moveBps] = [1_704_067_200_000_000_001n, 100, 0];
  return Array.from({ length: bars }, () => {
    moveBps = 5 * normal() + (Math.abs(moveBps) > 2 ? 3 * Math.sign(moveBps) : 0);
    return { timeNs: (timeNs += BAR_NS), price: (price *= 1 + moveBps / 1e4) };
  });
}

async function trade(client, name, ticks) {
  let [held, orders, corrections] = [0, 0, 0];
  const tradeTo = (target) => {
    if (target !== held) orders += 1; // Send your broker an order for target - held here.
    held = target;
  };
  const feed = new LiveFeed(client, name, (decision) => {
    corrections += 1;
    tradeTo(decision.position);
  });
  for (const { timeNs, price } of ticks) {
    tradeTo(await feed.onPrice(timeNs, price, held));
    await sleep(5); // Stands for the wait until the next price.
  }
  const last = await feed.close();
  console.log(`${ticks.length} prices, ${feed.fromTriggers} answered from triggers`);
  console.log(`${orders} orders, ${corrections} corrections`);
  console.log(`position ${held} at ${last.timeNs} ns (${last.reason})`);
}

const [address = "127.0.0.1:50051", bars = "500"] = process.argv.slice(2);
const client = new PredictorService(address, grpc.credentials.createInsecure());
const call = (method, request) =>
  promisify(client[method]).call(client, request, { deadline: Date.now() + 30_000 });

console.log("These prices are SIMULATED, with a planted pattern that real markets do not offer.");
const ticks = simulate(HISTORY_BARS + Number(bars));
const history = ticks.splice(0, HISTORY_BARS);
const name = `simulated-${randomBytes(4).toString("hex")}`;
const settings = { barNs: BAR_NS.toString(), threshold: 2, size: 1000, costs: { costBps: 1 } };
const { generation } = await call("createInstrument", { name, settings });
try {
  // History goes first: a tick older than the last one is skipped.
  const timesNs = history.map((tick) => tick.timeNs.toString());
  const prices = history.map((tick) => tick.price);
  await call("observe", { batches: [{ instrument: name, timesNs, prices }] });
  await trade(client, name, ticks);
} finally {
  await call("deleteInstrument", { name, generation });
  client.close();
}
