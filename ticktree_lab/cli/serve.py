"""The `predictor` and `evaluator` commands, which run the services."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

import typer

from ticktree.runtime.settings import (
    ANY_FREE_PORT,
    EVALUATOR_ADDRESS,
    PREDICTOR_ADDRESS,
    ServerSettings,
)

# Two servers on one machine must not need a second option to keep their metrics apart.
_METRICS_BESIDE = {PREDICTOR_ADDRESS: "127.0.0.1:9051", EVALUATOR_ADDRESS: "127.0.0.1:9052"}

Listen = Annotated[
    str, typer.Option(metavar="HOST:PORT", help="Where to serve gRPC. Port 0 takes a free one.")
]
MetricsListen = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Where to serve /metrics, /livez and /readyz. By default 127.0.0.1:9051 beside port "
        "50051, 9052 beside 50052, and otherwise a free port.",
    ),
]


@dataclass(frozen=True)
class AccessOptions:
    title: ClassVar[str] = "Access"

    tls_cert_file: Annotated[Path | None, "The server's certificate chain, as PEM."] = None
    tls_key_file: Annotated[Path | None, "Its private key, as PEM."] = None
    tls_client_ca_file: Annotated[Path | None, "Admit only certificates that this signed."] = None
    tokens_file: Annotated[Path | None, "Admit only these tokens: lines of NAME ROLE TOKEN."] = None
    insecure: Annotated[bool, "Listen beyond loopback without TLS and authentication."] = False


@dataclass(frozen=True)
class ServingOptions:
    title: ClassVar[str] = "Serving"

    max_streams: Annotated[int, "The most streams open at once."] = ServerSettings.max_streams
    drain_seconds: Annotated[float, "How long calls under way may delay a stop."] = (
        ServerSettings.drain_seconds
    )
    max_connection_age_seconds: Annotated[
        float, "Have clients reconnect this often, so that they find new replicas. 0 is never."
    ] = ServerSettings.max_connection_age_seconds
    log_level: Annotated[str, "debug, info, warning or error."] = ServerSettings.log_level


@dataclass(frozen=True)
class StoreOptions:
    title: ClassVar[str] = "Store"

    store: Annotated[
        str | None,
        "A URL: redis://, rediss://, unix://, redis+sentinel://HOST:PORT,…/MASTER, "
        "redis+cluster://HOST:PORT,… or sqlite:///PATH. By default a file in your data folder.",
    ] = None
    store_password_file: Annotated[Path | None, "The password of Redis and its Sentinels."] = None
    store_replicas: Annotated[int | None, "Replicas that a write waits for. By default all."] = None
    max_instruments: Annotated[int, "The most instruments in the store."] = 10_000
    cached_instruments: Annotated[int, "The most instruments kept in memory."] = 5000
    cache_megabytes: Annotated[int, "The most memory that those may take."] = 1024
    metric_instruments: Annotated[int, "The most instruments with metrics of their own."] = 1000


def _settings(
    listen: str, metrics_listen: str | None, access: AccessOptions, serving: ServingOptions
) -> ServerSettings:
    metrics_listen = metrics_listen or _METRICS_BESIDE.get(listen, ANY_FREE_PORT)
    return ServerSettings(listen, metrics_listen, **vars(access), **vars(serving))


def predictor(
    *,
    listen: Listen = PREDICTOR_ADDRESS,
    metrics_listen: MetricsListen = None,
    storage: StoreOptions,
    access: AccessOptions,
    serving: ServingOptions,
) -> None:
    """Run the predictor service: ticks in, probabilities and positions out."""
    settings = _settings(listen, metrics_listen, access, serving)

    from predictor_service.options import PredictorOptions
    from predictor_service.server import serve

    serve(settings, PredictorOptions(**vars(storage)))


def evaluator(
    *,
    listen: Listen = EVALUATOR_ADDRESS,
    metrics_listen: MetricsListen = None,
    access: AccessOptions,
    serving: ServingOptions,
) -> None:
    """Run the evaluator service: prices and positions in, reports and verdicts out."""
    settings = _settings(listen, metrics_listen, access, serving)

    from evaluator_service.server import serve

    serve(settings)
