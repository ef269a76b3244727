"""Write reference.md from the commands' help and the public names' docstrings."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from typer.main import get_command

import whyflag
from whyflag.cli import options
from whyflag.cli.app import app

PAGE = Path(__file__).with_name("reference.md")
_INTERNAL = {"adopt", "explain_all", "mark_distilled", "prepare", "settings"}
_CONDITION = "A test on one column: a range, or a set of categories."  # a union has no docstring


def _prose(text: str | None) -> str:
    return inspect.cleandoc(text or "").replace("``", "`")


def _choices(annotation: object) -> list[str]:
    inner = get_args(annotation)
    return (
        list(inner)
        if get_origin(annotation) is Literal
        else [c for a in inner for c in _choices(a)]
    )


def _table(command: Any, parameters: list) -> Iterator[str]:
    annotations = command.callback.__annotations__
    if not parameters:
        return
    yield "| Option | Default | Effect |\n|---|---|---|"
    for own in parameters:
        names = ", ".join(f"`{name}`" for name in own.opts + own.secondary_opts)
        choices = ", ".join(f"`{choice}`" for choice in _choices(annotations[own.name]))
        default = "" if own.default is None or own.default is False else f"`{own.default}`"
        effect = f"{own.help or ''} {f'One of {choices}.' * bool(choices)}"
        yield f"| {names} | {default} | {effect.strip().replace('|', '&#124;')} |"
    yield ""


def commands() -> Iterator[str]:
    program = get_command(app)
    groups = {"Reading": options.read_options, "Columns": options.role_options}
    group_of = {
        n: title for title, make in groups.items() for n in inspect.signature(make).parameters
    }
    yield f"## Commands\n\n{_prose(program.help)}\n"
    for name, command in program.commands.items():
        given = [p.metavar for p in command.params if p.param_type_name == "argument"]
        yield f"### {' '.join(['whyflag', name, *given])}\n\n{_prose(command.help)}\n"
        own = [p for p in command.params if p.param_type_name == "option"]
        yield from _table(command, [p for p in own if p.name not in group_of])
        if shared := dict.fromkeys(group_of[p.name] for p in own if p.name in group_of):
            yield f"Also: {', '.join(f'[{title}](#{title.lower()})' for title in shared)}.\n"
    for title in groups:
        yield f"### {title}\n"
        rules = program.commands["rules"]
        yield from _table(rules, [p for p in rules.params if group_of.get(p.name) == title])


def _signature(own: object) -> str:
    if not callable(own) or (isinstance(own, type) and issubclass(own, Exception)):
        return ""
    parameters = [p for p in inspect.signature(own).parameters.values() if p.name != "self"]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def _docstring(own: object) -> str:
    """Turn a section of parameters into a list, and leave out the examples."""
    text, _, parameters = (
        _prose(own.__doc__).split("\n\nExamples\n")[0].partition("\n\nParameters\n----------\n")
    )
    lines = (
        line if line.startswith(" ") else "- `{}`: {}".format(*line.split(" : ", 1))
        for line in parameters.splitlines()
    )
    return "\n".join([text.split("\n\n>>>")[0], *[""] * bool(parameters), *lines])


def library() -> Iterator[str]:
    from whyflag.spark import ml

    yield "## Python\n"
    names = {name: getattr(whyflag, name) for name in whyflag.__all__}
    names |= {f"spark.{name}": getattr(whyflag.spark, name) for name in whyflag.spark.__all__}
    names |= {f"spark.ml.{own.__name__}": own for own in (ml.WhyflagEstimator, ml.WhyflagModel)}
    for name, own in sorted(names.items(), key=lambda pair: pair[0].lower()):
        made_for_you = own in (whyflag.Explanation, whyflag.Schema, whyflag.Tree, whyflag.Condition)
        yield f"### whyflag.{name}\n"
        yield from [f"`{name}{_signature(own)}`\n"] * bool(not made_for_you and _signature(own))
        yield f"{_CONDITION if own is whyflag.Condition else _docstring(own)}\n"
        members = (
            vars(own) if isinstance(own, type) and own not in (whyflag.Schema, whyflag.Tree) else {}
        )
        listed = [
            f"- `{n}{_signature(member)}`: " + _prose(member.__doc__).split("\n\n")[0]
            for n, member in members.items()
            if n[0] != "_"
            and n not in _INTERNAL
            and (inspect.isfunction(member) or isinstance(member, property))
            and member.__doc__
        ]
        yield from ["\n".join(listed) + "\n"] * bool(listed)


def page() -> str:
    head = "# Reference\n\n`python docs/make_reference.py` writes this page from the code.\n"
    return "\n".join([head, *commands(), *library()])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
