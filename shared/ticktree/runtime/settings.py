"""How a server listens, whom it lets in and how it stops."""

from dataclasses import dataclass
from pathlib import Path

from ticktree.addresses import Address
from ticktree.errors import InvalidInput

PREDICTOR_ADDRESS = "127.0.0.1:50051"
EVALUATOR_ADDRESS = "127.0.0.1:50052"
ANY_FREE_PORT = "127.0.0.1:0"
LOG_LEVELS = ("debug", "info", "warning", "error")


@dataclass(frozen=True)
class ServerSettings:
    """Settings that would open a server to the network unprotected are refused here."""

    listen: str = ANY_FREE_PORT
    metrics_listen: str = ANY_FREE_PORT
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
    tls_client_ca_file: Path | None = None
    tokens_file: Path | None = None
    insecure: bool = False
    max_streams: int = 1000
    drain_seconds: float = 10.0
    max_connection_age_seconds: float = 0.0  # 0 keeps connections for ever.
    log_level: str = "info"

    def __post_init__(self) -> None:
        if (self.tls_cert_file is None) != (self.tls_key_file is None):
            raise InvalidInput("--tls-cert-file and --tls-key-file must be given together.")
        if self.tls_client_ca_file and not self.tls_cert_file:
            raise InvalidInput("--tls-client-ca-file needs --tls-cert-file and --tls-key-file.")
        if self.max_streams < 1:
            raise InvalidInput(f"--max-streams must be 1 or more, not {self.max_streams}.")
        for option, seconds in (
            ("--drain-seconds", self.drain_seconds),
            ("--max-connection-age-seconds", self.max_connection_age_seconds),
        ):
            if not 0 <= seconds <= 1_000_000:
                raise InvalidInput(f"{option} must be from 0 to 1,000,000, not {seconds}.")
        if self.log_level not in LOG_LEVELS:
            raise InvalidInput(f"--log-level must be one of {', '.join(LOG_LEVELS)}.")
        protected = self.tls_cert_file and (self.tokens_file or self.tls_client_ca_file)
        for address in (self.listen, self.metrics_listen):
            if not (Address.parse(address).is_loopback or protected or self.insecure):
                raise InvalidInput(
                    f"Listening on {address}, beyond loopback, needs TLS (--tls-cert-file) and "
                    "authentication (--tokens-file or --tls-client-ca-file), or else --insecure."
                )
