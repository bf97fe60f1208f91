"""Where instruments live: a snapshot and a log for each, in Redis or in SQLite."""

from pathlib import Path

from platformdirs import user_data_path

from predictor_service.options import PredictorOptions
from predictor_service.store.contract import Store
from predictor_service.store.redis.store import RedisStore
from predictor_service.store.redis.topology import Topology
from predictor_service.store.sqlite import SqliteStore

_SQLITE = "sqlite://"


def open_store(options: PredictorOptions) -> Store:
    if not options.store:
        return SqliteStore(user_data_path("ticktree") / "store.db")
    if options.store.startswith(_SQLITE):
        return SqliteStore(Path(options.store.removeprefix(_SQLITE)).expanduser())
    return RedisStore(Topology(options.store, options.store_password_file, options.store_replicas))
