"""Write docs/python.md from the source. With --check, only compare.

The page has each name in the `__all__` of the public packages, and every class of ours that their
signatures and fields lead to. Nothing is imported: griffe reads the source.
"""

import re
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import griffe
from generate_api_docs import table
from griffe import Attribute, Class, Function, Object, ParameterKind

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "python.md"
SOURCES = ("ticktree", "ticktree_lab", "evaluator_service")
PUBLIC = ("ticktree", "ticktree_lab", "ticktree_lab.files")
WIDTH = 100

INTRODUCTION = """\
# Python reference

<!-- Generated from the source by `make docs`. Edit the docstrings there. -->

`ticktree` has the clients of both services, and the types that they take and return. `ticktree_lab`
runs backtests, evaluations and tuning in your own process, and `ticktree_lab.files` reads files.
The [tutorial](tutorial.md) shows them at work, and [concepts](concepts.md) defines the terms.

A name that ends in `_ns` is in nanoseconds, and a time counts them from 1970 in UTC.
[Settings](settings.md) describes an instrument's options, and [the evaluator](evaluator.md) defines
each figure of a report. A field that has the same name in the [gRPC reference](api.md) has the same
meaning.
"""


def is_public(name: str) -> bool:
    return not name.startswith("_")


def members(owner: Class) -> list[Object]:
    """A class's public members, the inherited ones first, each in the order of its source."""
    found = {
        name: member
        for each in [*reversed(owner.mro()), owner]
        for name, member in each.members.items()
        if is_public(name) and not member.is_alias
    }
    return list(found.values())


def constructor(owner: Class) -> Function | None:
    """The `__init__` of a class that users make. A dataclass's would only repeat its fields."""
    method = owner.all_members.get("__init__")
    exported = any(owner.name in owner.modules_collection[each].exports for each in PUBLIC)
    return method if exported and method is not None and method.lineno else None


def description(thing: Object) -> str:
    """The docstring, or for a field without one, the comment right above it."""
    if thing.docstring:
        return thing.docstring.value
    if not thing.is_attribute:
        return ""
    above = reversed([line.strip() for line in thing.module.lines[: thing.lineno - 1]])
    comment = list(takewhile(lambda line: line.startswith("#"), above))
    return " ".join(line.lstrip("# ") for line in reversed(comment))


def prose(thing: Object) -> str:
    """The description as Markdown, with its examples fenced."""
    paragraphs = description(thing).split("\n\n")
    return "\n\n".join(f"```pycon\n{each}\n```" if ">>>" in each else each for each in paragraphs)


def signature(name: str, function: Function, *, returns: bool = True) -> str:
    parts, starred = [], False
    for each in function.parameters:
        if each.name in ("self", "cls"):
            continue
        stars = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**"}.get(each.kind)
        if each.kind is ParameterKind.keyword_only and not starred:
            parts.append("*")
        starred |= bool(stars) or each.kind is ParameterKind.keyword_only
        default = f" = {default_of(each.default, function)}" if each.default and not stars else ""
        parts.append(f"{stars or ''}{each.name}: {each.annotation}{default}")
    start = "async " * ("async" in function.labels) + name
    end = f" -> {function.returns}" if returns else ""
    line = f"{start}({', '.join(parts)}){end}"
    if len(line) > WIDTH:
        line = "\n".join([f"{start}(", *(f"    {part}," for part in parts), f"){end}"])
    return f"```python\n{line}\n```"


def named_by(expression: object, scope: Object) -> Iterator[Object]:
    """The objects of ours that an annotation or a value names."""
    for part in expression.iterate(flat=True) if isinstance(expression, griffe.Expr) else ():
        if isinstance(part, griffe.ExprName) and part.canonical_path.split(".")[0] in SOURCES:
            try:
                found = scope.modules_collection[part.canonical_path]
            except KeyError:  # An attribute of something that is only known at run time.
                continue
            yield found.final_target if found.is_alias else found


def default_of(value: object, scope: Object) -> str:
    """A default as it is written, but with a constant's value in place of its name."""
    if isinstance(value, griffe.ExprName):
        for found in named_by(value, scope):
            if found.is_attribute and isinstance(found.value, str):
                return found.value
    return str(value)


def declared_value(field: Attribute) -> str:
    """A field's default or an enum's number. What `__init__` assigns is neither."""
    value = field.value
    if value is None or field.module.lines[field.lineno - 1].lstrip().startswith("self."):
        return ""
    if not isinstance(value, griffe.ExprCall):
        return default_of(value, field)
    if value.arguments and isinstance(value.arguments[0], str):  # A helper that wraps `field`.
        return value.arguments[0]
    keywords = {each.name: each.value for each in value.arguments if hasattr(each, "value")}
    if "default_factory" in keywords:
        return f"{keywords['default_factory']}()"
    return default_of(keywords["default"], field) if "default" in keywords else ""


def wrapped_methods(field: Attribute) -> list[Object]:
    """The methods that a field's value is made from, as in `get = _awaitable(Predictor.get)`."""
    named = named_by(field.value, field)
    return [each for each in named if each.is_function and each.parent.is_class]


def types_in(thing: Object) -> Iterator[Object]:
    """The classes and type aliases that a user of `thing` meets."""
    if thing.is_class:
        for member in filter(None, [constructor(thing), *members(thing)]):
            yield from types_in(member)
        return
    if thing.is_function:
        written = [*(each.annotation for each in thing.parameters), thing.returns]
    else:
        written = [thing.value if thing.parent.is_module else thing.annotation]
    for expression in written:
        for found in named_by(expression, thing):
            is_alias = found.is_attribute and found.parent.is_module and not found.name.isupper()
            if (found.is_class or is_alias) and is_public(found.name) and ".v1." not in found.path:
                yield found


class Reference:
    """The public objects, each under the name by which users import it."""

    def __init__(self) -> None:
        loader = griffe.GriffeLoader(search_paths=[ROOT / "shared", ROOT], allow_inspection=False)
        for package in SOURCES:
            loader.load(package)
        self.sections: dict[str, dict[str, Object]] = {}
        for package in PUBLIC:
            module = loader.modules_collection[package]
            found = {name: module[name] for name in sorted(map(str, module.exports))}
            self.sections[package] = {
                f"{package}.{name}": each.final_target if each.is_alias else each
                for name, each in found.items()
            }
        exported = {each.path: name for name, each in self.entries()}
        queue, reached = [each for _, each in self.entries()], {}
        for thing in queue:
            for found in types_in(thing):
                if found.path not in exported and found.path not in reached:
                    reached[found.path] = found
                    queue.append(found)
        self.sections["Types that these take and return"] = dict(sorted(reached.items()))
        self.titles = {each.path: name for name, each in self.entries()}

    def entries(self) -> list[tuple[str, Object]]:
        return [entry for section in self.sections.values() for entry in section.items()]

    def link(self, thing: Object) -> str:
        return f"[{thing.name}](#{self.titles[thing.path].lower().replace('.', '')})"

    def see_also(self, thing: Object) -> str:
        others = (each for each in types_in(thing) if each is not thing.parent)
        links = dict.fromkeys(map(self.link, others))
        return f"See {', '.join(links)}." if links else ""

    def field_row(self, field: Attribute) -> dict[str, str]:
        kind = str(field.annotation or "")
        links = {each.name: self.link(each) for each in types_in(field)}
        kind = re.sub(r"[][]", r"\\\g<0>", kind)
        kind = re.sub(r"\w+", lambda word: links.get(word[0], word[0]), kind)
        default = f"`{value}`" if (value := declared_value(field)) else ""
        meaning = " ".join(description(field).split())
        if not field.annotation and (methods := wrapped_methods(field)):
            meaning = meaning or f"As `{methods[0].parent.name}.{methods[0].name}`."
        return {"Name": f"`{field.name}`", "Type": kind, "Value": default, "Meaning": meaning}

    def entry(self, title: str, thing: Object) -> Iterator[str]:
        yield f"### {title}"
        if thing.is_attribute:
            yield from (f"```python\n{thing.name} = {thing.value}\n```", prose(thing))
        elif thing.is_function:
            yield from (signature(thing.name, thing), prose(thing), self.see_also(thing))
        else:
            yield from self.class_entry(thing)

    def class_entry(self, owner: Class) -> Iterator[str]:
        made = constructor(owner)
        yield signature(owner.name, made, returns=False) if made else ""
        yield prose(owner)
        yield from (prose(made), self.see_also(made)) if made else ()
        bases = [self.link(base) for base in owner.mro() if base.path in self.titles]
        yield f"It is a kind of {bases[0]}." if bases else ""
        if fields := [self.field_row(each) for each in members(owner) if each.is_attribute]:
            titles = [title for title in fields[0] if any(row[title] for row in fields)]
            yield table(titles, ([row[title] for title in titles] for row in fields))
        for method in members(owner):
            if method.is_function:
                yield from (f"#### {owner.name}.{method.name}", signature(method.name, method))
                yield from (prose(method), self.see_also(method))

    def page(self) -> str:
        parts = [INTRODUCTION.rstrip()]
        for title, section in self.sections.items():
            parts += [f"## {title}", ", ".join(map(self.link, section.values()))]
            parts += [part for name, thing in section.items() for part in self.entry(name, thing)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def undocumented(self) -> Iterator[Object]:
        for _, thing in self.entries():
            for each in [thing, *(members(thing) if thing.is_class else ())]:
                if not each.docstring and (not each.is_attribute or "property" in each.labels):
                    yield each


def main() -> None:
    reference = Reference()
    for path in dict.fromkeys(each.path for each in reference.undocumented()):
        print(f"{path} has no docstring.", file=sys.stderr)
    wanted = reference.page().encode()
    if "--check" not in sys.argv:
        PAGE.write_bytes(wanted)
    elif not PAGE.exists() or PAGE.read_bytes() != wanted:
        sys.exit("docs/python.md is out of date: run `make docs`.")


if __name__ == "__main__":
    main()
