"""Write the Python code of protos/ into shared/ticktree/v1/. With --check, only compare."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = Path("ticktree/v1")
COMMITTED = ROOT / "shared" / PACKAGE


def protoc(protos: list[Path], plugins: list[str], out: str) -> None:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'protos'}"]
    command += [f"--{plugin}_out={'quiet:' * ('mypy' in plugin)}{out}" for plugin in plugins]
    subprocess.run([*command, *map(str, protos)], env=os.environ | {"PATH": path}, check=True)


def read_generated(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("*_pb2*")}


def generate() -> dict[str, bytes]:
    protos = sorted((ROOT / "protos" / PACKAGE).glob("*.proto"))
    services = [proto for proto in protos if "\nservice " in proto.read_text("utf-8")]
    with tempfile.TemporaryDirectory() as out:
        protoc(protos, ["python", "mypy"], out)
        protoc(services, ["grpc_python", "mypy_grpc"], out)
        return read_generated(Path(out) / PACKAGE)


def main() -> None:
    wanted, present = generate(), read_generated(COMMITTED)
    stale = sorted(name for name in wanted | present if wanted.get(name) != present.get(name))
    if stale and "--check" in sys.argv:
        sys.exit(f"Generated code is out of date ({', '.join(stale)}): run `make protos`.")
    for name in stale:
        if name in wanted:
            (COMMITTED / name).write_bytes(wanted[name])
        else:
            (COMMITTED / name).unlink()


if __name__ == "__main__":
    main()
