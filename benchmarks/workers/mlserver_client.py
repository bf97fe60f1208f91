"""Calls MLServer through its generated stub, with one price in a request that is built once."""

import asyncio
from time import perf_counter

import grpc
import uvloop
from mlserver.grpc.dataplane_pb2 import ModelInferRequest
from mlserver.grpc.dataplane_pb2_grpc import GRPCInferenceServiceStub

from benchmarks.timing import back_to_back
from benchmarks.workers.pipe import serve

REQUEST = ModelInferRequest(
    model_name="nothing",
    inputs=[
        {"name": "price", "datatype": "FP64", "shape": [1], "contents": {"fp64_contents": [100.0]}}
    ],
)


class Client:
    def connect(self, address: str) -> None:
        self._address = address
        self._infer = GRPCInferenceServiceStub(grpc.insecure_channel(address)).ModelInfer
        assert self._infer(REQUEST, timeout=60, wait_for_ready=True).model_name == "nothing"

    def calls(self, count: int) -> list[float]:
        return back_to_back(lambda: self._infer(REQUEST), count)()

    def concurrent_calls(self, count: int, at_once: int) -> list[float]:
        async def run() -> float:
            async with grpc.aio.insecure_channel(self._address) as channel:
                infer = GRPCInferenceServiceStub(channel).ModelInfer
                await infer(REQUEST)
                left = iter(range(count))

                async def caller() -> None:
                    for _ in left:
                        await infer(REQUEST)

                start = perf_counter()
                await asyncio.gather(*(caller() for _ in range(at_once)))
                return perf_counter() - start

        return [uvloop.run(run())]


client = Client()
serve(client.connect, client.calls, client.concurrent_calls)
