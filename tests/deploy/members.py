"""The three Redis pods of the production overlay."""

from contextlib import suppress

import redis

from tests.deploy.containers import HOSTS
from tests.deploy.manifests import Pod, render
from tests.harness import eventually

NAMES = ("redis-0", "redis-1", "redis-2")


class Members:
    def __init__(self, secrets, volumes):
        self.secrets, self.volumes, self._pods = secrets, volumes, {}
        self._objects = render("k8s/overlays/production")
        assert self._objects["StatefulSet", "redis"]["spec"]["replicas"] == len(NAMES)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill(*self._pods)

    def start(self, *names):
        for name in names:
            assert ("Service", name) in self._objects
            self._pods[name] = Pod(
                self._objects,
                ("StatefulSet", "redis"),
                name,
                secrets=self.secrets,
                claims=self.volumes / name,
            )

    def kill(self, *names):
        for name in names:
            self._pods.pop(name).close()

    def ask(self, name, *command, port=6379):
        password = (self.secrets / "redis.password").read_text()
        url = f"redis://{HOSTS[name]}:{port}"
        with redis.Redis.from_url(url, password=password, decode_responses=True) as client:
            return client.execute_command(*command)

    def settle(self):
        """Wait until one running member leads the rest and Sentinel could replace it."""
        for pod in self._pods.values():
            pod.wait_for_probes()
        return eventually(self._settled_primary, 120, "one primary with its replicas")

    def _settled_primary(self):
        with suppress(redis.RedisError):
            views = [self.ask(name, "INFO", "sentinel", port=26379) for name in self._pods]
            for name in self._pods:
                known = {"status": "ok", "address": f"{HOSTS[name]}:6379", "slaves": 2}
                info = self.ask(name, "INFO", "replication")
                online = [info.get(f"slave{n}", {}).get("state") == "online" for n in range(2)]
                if sum(online) == len(self._pods) - 1 and all(
                    (known | {"sentinels": 3}).items() <= view["master0"].items() for view in views
                ):
                    return name
        return None
