import json
import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
import redis

import ticktree
from tests import harness
from tests.harness.desk import price_file


@contextmanager
def demo(folder, *arguments, **variables):
    """The running command, in a process group of its own as at a terminal."""
    (folder / "tmp").mkdir()
    places = {"TMPDIR": str(folder / "tmp"), "XDG_DATA_HOME": str(folder / "data")}
    with subprocess.Popen(
        [harness.TICKTREE, "demo", *map(str, arguments)],
        cwd=folder,
        env=os.environ | places | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.name != "tmp")


def ports_in(text):
    return [int(port) for port in re.findall(r"127\.0\.0\.1:(\d+)", text)]


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def predictor_port(process):
    return next(port for line in process.stderr for port in ports_in(line))


def test_it_ranks_real_and_simulated_markets_apart_and_leaves_only_a_report(tmp_path):
    with demo(tmp_path, "--json", TICKTREE_TOKENS_FILE="/meant/for/another/server") as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    result = json.loads(out)
    samples = {report["dataset"]: report["samples"] for report in result["reports"]}
    assert samples == {"S&P 500": 5031, "NASDAQ": 5031, "WTI": 8321}
    assert not any(report["before_costs"] for report in result["reports"])
    assert result["simulated"]["rating"]["approaches"][0]["name"] == "mixture cost-aware"
    assert all(report["net_profit"] > 0 for report in result["simulated"]["reports"])
    assert {each["approach"].split()[0] for each in result["simulated_book"]["reports"]} == {"book"}
    assert result["timing"]["simulated book"]["advice"]["spreads"] > 0.1
    assert files_in(tmp_path) == ["ticktree-demo.html"]
    assert result["report"] in err
    assert "SIMULATED" in (tmp_path / "ticktree-demo.html").read_text("utf-8")
    assert list(map(is_closed, ports_in(err))) == [True, True]


def test_on_redis_it_leaves_the_users_keys_as_they_were(tmp_path):
    file = price_file(tmp_path / "mine.csv")
    with harness.RedisServer() as server, redis.from_url(server.url) as store:
        with harness.predictor(server.url) as service, ticktree.Predictor(service.address) as mine:
            mine.create("mine", cost_bps=1)
        before = {key: store.dump(key) for key in store.scan_iter()}
        commands = store.info()["total_commands_processed"]
        with demo(tmp_path, file, "--store", server.url, "--cost-bps", "0.5") as process:
            out, err = process.communicate()
        assert process.returncode == 0, err
        assert store.info()["total_commands_processed"] > commands + 50
        assert {key: store.dump(key) for key in store.scan_iter()} == before
    assert "on mine after costs" in " ".join(out.split())
    assert max(map(len, out.splitlines())) <= 100


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(tmp_path, number):
    with (
        harness.RedisServer() as server,
        redis.from_url(server.url) as store,
        demo(tmp_path, "--store", server.url) as process,
    ):
        port = predictor_port(process)
        harness.eventually(lambda: store.keys("*demo-*"))
        os.killpg(process.pid, number)
        _, err = process.communicate()
        assert store.keys("*demo-*") == []
    assert (process.returncode, "Traceback" in err) == (128 + number, False)
    assert is_closed(port)
    assert files_in(tmp_path) == []


def test_the_servers_end_even_when_the_demo_is_killed(tmp_path):
    with demo(tmp_path) as process:
        port = predictor_port(process)
        assert not is_closed(port)
        process.kill()
    harness.eventually(lambda: is_closed(port))


def test_a_server_that_cannot_start_is_explained(tmp_path):
    with demo(tmp_path, "--store", "mysql://user:hunter2@127.0.0.1") as process:
        _, err = process.communicate()
    assert process.returncode == 1
    assert "The predictor did not start" in err
    assert "hunter2" not in err
    assert files_in(tmp_path) == []
