"""Write docs/api.md from the comments in protos/. With --check, only compare."""

import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
    ServiceDescriptorProto,
)

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"
PACKAGE = ".ticktree.v1."

INTRODUCTION = """\
# gRPC reference

<!-- Generated from protos/ by `make protos`. Edit the comments there. -->

Both services speak gRPC, in the package `ticktree.v1`, and offer standard health checks and
reflection. The contracts are in [protos/](../protos/ticktree/v1), and [examples/](../examples)
calls them from Python and Node. [Concepts](concepts.md) defines the terms. From Python, use the
clients in the [Python reference](python.md).

Times are 64-bit nanoseconds since the epoch, in UTC. They do not fit a JavaScript number, and JSON
carries them as strings. An `optional` field that is unset takes its default, which need not be 0.
"""

# A declaration's place in its file: field numbers and indexes, as descriptor.proto defines them.
Place = tuple[int, ...]


def compile_protos() -> Sequence[FileDescriptorProto]:
    protos = sorted(map(str, (ROOT / "protos").rglob("*.proto")))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "descriptors"
        command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'protos'}"]
        subprocess.run([*command, "--include_source_info", f"-o{out}", *protos], check=True)
        return FileDescriptorSet.FromString(out.read_bytes()).file


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [titles, ["---"] * len(titles), *rows]
    return "\n".join(
        f"| {' | '.join(each.replace('|', '&#124;') for each in row)} |" for row in cells
    )


def link(type_name: str) -> str:
    if not type_name.startswith(PACKAGE):
        return f"`{type_name.lstrip('.')}`"
    name = type_name.removeprefix(PACKAGE)
    return f"[{name}](#{name.lower().replace('.', '')})"


def plain_type(field: FieldDescriptorProto) -> str:
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    return link(field.type_name) if field.type_name else scalar


def field_type(field: FieldDescriptorProto, message: DescriptorProto) -> str:
    for nested in message.nested_type:
        if nested.options.map_entry and field.type_name.endswith(f".{nested.name}"):
            return "map of {} to {}".format(*map(plain_type, nested.field))
    if field.label == field.LABEL_REPEATED:
        return f"repeated {plain_type(field)}"
    if field.proto3_optional:
        return f"optional {plain_type(field)}"
    if field.HasField("oneof_index"):
        return f"{plain_type(field)}, one of `{message.oneof_decl[field.oneof_index].name}`"
    return plain_type(field)


class Source:
    """One .proto file, as Markdown paragraphs."""

    def __init__(self, file: FileDescriptorProto) -> None:
        self.file = file
        self.comments = {
            tuple(location.path): location.leading_comments or location.trailing_comments
            for location in file.source_code_info.location
        }

    def comment(self, *place: int) -> str:
        text = " ".join(self.comments.get(place, "").split())
        return text.replace("<", "&lt;").replace("*", r"\*")

    def services(self) -> Iterator[str]:
        for index, service in enumerate(self.file.service):
            place = (FileDescriptorProto.SERVICE_FIELD_NUMBER, index)
            rows = (
                (
                    f"`{method.name}`",
                    "stream of " * method.client_streaming + link(method.input_type),
                    "stream of " * method.server_streaming + link(method.output_type),
                    self.comment(*place, ServiceDescriptorProto.METHOD_FIELD_NUMBER, number),
                )
                for number, method in enumerate(service.method)
            )
            yield from (f"## {service.name}", self.comment(*place))
            yield table(("Call", "Takes", "Returns", "What it does"), rows)

    def types(self) -> Iterator[str]:
        yield f"## {Path(self.file.name).name}"
        for index, message in enumerate(self.file.message_type):
            yield from self.message(message, (FileDescriptorProto.MESSAGE_TYPE_FIELD_NUMBER, index))
        for index, enum in enumerate(self.file.enum_type):
            yield from self.enum(enum, (FileDescriptorProto.ENUM_TYPE_FIELD_NUMBER, index))

    def message(self, message: DescriptorProto, place: Place, prefix: str = "") -> Iterator[str]:
        if message.options.map_entry:
            return
        yield from (f"### {prefix}{message.name}", self.comment(*place))
        rows = [
            (
                f"`{field.name}`",
                field_type(field, message),
                self.comment(*place, message.FIELD_FIELD_NUMBER, index),
            )
            for index, field in enumerate(message.field)
        ]
        if rows:
            yield table(("Field", "Type", "Meaning"), rows)
        prefix += f"{message.name}."
        for index, inner in enumerate(message.nested_type):
            yield from self.message(
                inner, (*place, message.NESTED_TYPE_FIELD_NUMBER, index), prefix
            )
        for index, enum in enumerate(message.enum_type):
            yield from self.enum(enum, (*place, message.ENUM_TYPE_FIELD_NUMBER, index), prefix)

    def enum(self, enum: EnumDescriptorProto, place: Place, prefix: str = "") -> Iterator[str]:
        yield from (f"### {prefix}{enum.name}", self.comment(*place))
        rows = (
            (
                f"`{each.name}`",
                str(each.number),
                self.comment(*place, enum.VALUE_FIELD_NUMBER, index),
            )
            for index, each in enumerate(enum.value)
        )
        yield table(("Value", "Number", "Meaning"), rows)


def generate() -> str:
    files = sorted(compile_protos(), key=lambda file: file.name, reverse=True)
    sources = [Source(file) for file in files]
    paragraphs = [part for source in sources for part in source.services()]
    paragraphs += [part for source in sources for part in source.types()]
    return "\n\n".join([INTRODUCTION.rstrip(), *filter(None, paragraphs)]) + "\n"


def main() -> None:
    wanted = generate().encode()
    if "--check" not in sys.argv:
        PAGE.write_bytes(wanted)
    elif not PAGE.exists() or PAGE.read_bytes() != wanted:
        sys.exit("docs/api.md is out of date: run `make protos`.")


if __name__ == "__main__":
    main()
