"""The floor for a stream as shipped: grpcio returns the bytes of each message over TLS."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc


def main(certificate: str, key: str) -> None:
    """Print the address, and serve until the standard input closes."""
    server = grpc.server(ThreadPoolExecutor(2))
    echo: Any = grpc.stream_stream_rpc_method_handler(lambda requests, _: requests)
    server.add_registered_method_handlers("echo", {"Echo": echo})
    pair = Path(key).read_bytes(), Path(certificate).read_bytes()
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    server.stop(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
