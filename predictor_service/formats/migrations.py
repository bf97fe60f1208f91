"""What becomes of each stored field that has changed or gone. A new field needs nothing here.

Each migration is filed under the field's path: see `ticktree.layouts.load`.
"""

from ticktree.jit import Records
from ticktree.layouts import Migration, dropped

_VIGOUR = ("vigour", "vigour_by_hour", "vigour_by_day", "vigour_by_week")


def _rename_vigour(stored: Records, today: Records) -> None:
    for name in _VIGOUR:
        today[name.replace("vigour", "root_size")] = stored[name]


FEED: dict[str, Migration] = {}

# By the name of a snapshot's array.
SNAPSHOT: dict[str, dict[str, Migration]] = {
    "state": {"trie": dropped},
    "model": dict.fromkeys(_VIGOUR, _rename_vigour),
}
