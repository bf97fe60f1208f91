"""A worker's end of the pipe: one JSON line in for each call, and one out."""

import json
import sys
from collections.abc import Callable


def serve(*functions: Callable[..., object]) -> None:
    by_name = {function.__name__: function for function in functions}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(by_name[name](*arguments)), flush=True)
