"""Follows the README and then the tutorial as a reader would: in one shell, with one store.

    python -m tests.manual    # writes what the commands print now into both pages

Every `sh` and `python` block is run. A `text` block right after one shows what it printed to
standard output, and `text first=N` shows only the first N paragraphs of that.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests import harness
from tests.harness.processes import ROOT

PAGES = ("README.md", "docs/tutorial.md")
_USUAL_ADDRESSES = {"predictor": "127.0.0.1:50051", "evaluator": "127.0.0.1:50052"}
_STEP = re.compile(
    r"^```(?P<language>sh|python)\n(?P<code>.*?)^```\n"
    r"(?:\n```text(?: first=(?P<first>\d+))?\n(?P<shown>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)


def follow(folder):
    """Run the pages in `folder`. Returns, for each page, what each of its blocks printed."""
    addresses = {service: f"127.0.0.1:{harness.free_port()}" for service in _USUAL_ADDRESSES}
    script, outputs = [], {page: [] for page in PAGES}
    for page in PAGES:
        for step in _STEP.finditer((ROOT / page).read_text()):
            outputs[page].append(output := folder / f"{len(script)}.out")
            script.append(f"{{\n{_commands(step, addresses, folder)}\n}} > {_quoted(output)}")
    tools = [Path(sys.executable).parent, Path(harness.tool("grpcurl")).parent]
    env = {name: value for name, value in os.environ.items() if not name.startswith("TICKTREE_")}
    env |= {
        "PATH": os.pathsep.join([*map(str, tools), env["PATH"]]),
        "XDG_DATA_HOME": str(folder / "data"),
        "TICKTREE_PREDICTOR": addresses["predictor"],
        "COLUMNS": "100",
    }
    log = folder / "shell.log"
    with log.open("w") as errors:
        shell = subprocess.Popen(
            ["sh", "-exc", "\n".join(script)],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
    try:
        assert shell.wait() == 0, f"A command of the manual failed:\n{log.read_text()[-3000:]}"
    finally:
        with suppress(ProcessLookupError):  # The services that the pages started.
            os.killpg(shell.pid, signal.SIGKILL)
    return {page: [each.read_text() for each in files] for page, files in outputs.items()}


def with_output(page, printed):
    """The page's text, with its shown output replaced by what its blocks printed."""
    outputs = iter(printed)

    def refreshed(step):
        output = "\n".join(line.rstrip() for line in next(outputs).splitlines())
        if step["shown"] is None:
            return step[0]
        if step["first"]:
            output = "\n\n".join([*output.split("\n\n")[: int(step["first"])], "…"])
        return f"{step.string[step.start() : step.start('shown')]}{output}\n```\n"

    return _STEP.sub(refreshed, (ROOT / page).read_text())


def _commands(step, addresses, folder):
    """A block as shell commands, with the services on free ports and a wait for each `ready`."""
    code = step["code"]
    for service, address in addresses.items():
        log = _quoted(folder / f"{service}.log")
        code = code.replace(_USUAL_ADDRESSES[service], address).replace(
            f"ticktree {service} &",
            f"ticktree {service} --listen {address} 2>> {log} &\n"
            f"until grep -qs '\"ready\"' {log}; do\n"
            f"  kill -0 $! || {{ cat {log} >&2; exit 1; }}; sleep 0.2\n"
            "done",
        )
    return code if step["language"] == "sh" else f"python -c {shlex.quote(code)}"


def _quoted(path):
    return shlex.quote(str(path))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, texts in follow(Path(scratch)).items():
            (ROOT / name).write_text(with_output(name, texts))
