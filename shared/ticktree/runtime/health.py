"""gRPC's standard health service, which needs no credentials."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

_Response = health_pb2.HealthCheckResponse


class Health:
    """Reports readiness, for the server as a whole and by its service's name."""

    def __init__(self, server: grpc.Server, service: str) -> None:
        self._names = ("", service)
        self._servicer = health.HealthServicer()
        self._watchers: set[grpc.ServicerContext] = set()
        # Its own workers, so that it answers while every other one waits for a frozen store.
        self._workers = ThreadPoolExecutor(4, "health")
        self.report(ready=False)

        def check(request: Any, context: grpc.ServicerContext) -> Any:
            return self._servicer.Check(request, context)

        def watch(request: Any, context: grpc.ServicerContext, send: Any) -> None:
            self._watchers.add(context)
            if not context.add_callback(lambda: self._watchers.discard(context)):
                self._watchers.discard(context)
            self._servicer.Watch(request, context, send)

        vars(check).update(experimental_thread_pool=self._workers)
        vars(watch).update(experimental_thread_pool=self._workers, experimental_non_blocking=True)
        listing = self._servicer.List  # type: ignore[attr-defined]  # The stubs predate it.
        methods: Any = SimpleNamespace(Check=check, Watch=watch, List=listing)
        health_pb2_grpc.add_HealthServicer_to_server(methods, server)

    def report(self, *, ready: bool) -> None:
        for name in self._names:
            self._servicer.set(name, _Response.SERVING if ready else _Response.NOT_SERVING)

    def end_watches(self) -> None:
        for context in self._watchers.copy():
            context.cancel()

    def close(self) -> None:
        self._workers.shutdown(wait=False)
