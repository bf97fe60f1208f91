"""Real `ticktree predictor` and `ticktree evaluator` processes."""

import json
import sys
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.harness.processes import Process, free_port

TICKTREE = str(Path(sys.executable).with_name("ticktree"))


def http_get(url, headers=None, context=None):
    """The status and text of a page on loopback."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    try:
        with opener.open(urllib.request.Request(url, headers=headers or {}), timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def sample_value(text, name, /, **labels):
    """The sum of a metric's samples that have these labels, or None if there are none."""
    values = [
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None


class Service(Process):
    """A server that keeps its `address` and `metrics_address` across restarts."""

    def __init__(self, kind, *arguments, env=None):
        self.address = f"127.0.0.1:{free_port()}"
        self.metrics_address = f"127.0.0.1:{free_port()}"
        ports = ["--listen", self.address, "--metrics-listen", self.metrics_address]
        super().__init__([TICKTREE, kind, *ports, *arguments], env=env)

    def is_up(self):
        """Whether it listens. `ready()` tells whether it also reaches its store."""
        try:
            return self.get("/livez")[0] == 200
        except OSError:
            return False

    def ready(self):
        return self.get("/readyz")[0] == 200

    def get(self, path):
        return http_get(f"http://{self.metrics_address}{path}")

    def metrics(self):
        status, text = self.get("/metrics")
        assert status == 200, text
        return text

    def metric(self, name, /, **labels):
        return sample_value(self.metrics(), name, **labels)

    def events(self, event=None):
        """The structured log so far, or only the events of one name. It lags by up to 50 ms."""
        lines = self.output.split("\n")[:-1]
        events = [json.loads(line) for line in lines if line.startswith("{")]
        return [each for each in events if event in (None, each["event"])]


def predictor(store=None, *arguments, env=None):
    """A predictor, not yet started. With no store it gets a SQLite file of its own."""
    service = Service("predictor", *arguments, env=env)
    service.command += ["--store", store or f"sqlite://{service.folder / 'store.db'}"]
    return service


def evaluator(*arguments, env=None):
    """An evaluator, not yet started."""
    return Service("evaluator", *arguments, env=env)
