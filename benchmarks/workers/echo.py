"""The floor of a round trip: a grpcio stream that returns its bytes, unparsed."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from benchmarks.workers.pipe import serve

server = grpc.server(ThreadPoolExecutor(2))


def start() -> str:
    echo: Any = grpc.stream_stream_rpc_method_handler(lambda requests, _: requests)
    server.add_registered_method_handlers("echo", {"Echo": echo})
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    return f"127.0.0.1:{port}"


serve(start)
