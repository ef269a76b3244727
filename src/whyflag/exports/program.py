"""What every emitter starts from: a tree, its rules, and the fields of the source file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from whyflag.errors import WhyflagError
from whyflag.rules import Rules
from whyflag.table.schema import Column, Schema
from whyflag.trees.conditions import Condition, Membership, Range
from whyflag.trees.tree import Branch, Tree

T = TypeVar("T")
EXACT = 2**53  # below this, every integer is a float64


@dataclass(frozen=True)
class Field:
    """A column under the ``name`` that it has in the source file. A ``code`` is a number that
    stands for a category."""

    name: str
    kind: Literal["number", "code", "boolean", "text"]

    @classmethod
    def of(cls, column: Column, name: str) -> "Field":
        if column.kind == "numeric":
            return cls(name, "number")
        if column.textual:
            return cls(name, "text")
        return cls(name, "boolean" if set(column.categories) <= {"true", "false"} else "code")

    def values(self, condition: Membership) -> list[Any]:
        """Return the listed categories as the field holds them."""
        if self.kind != "code":
            return [
                each if self.kind == "text" else each == "true" for each in condition.categories
            ]
        if wrong := [each for each in condition.categories if abs(float(each)) >= EXACT]:
            raise WhyflagError(
                f"The category {wrong[0]} of {self.name!r} is too large a number to export. "
                "Read that column with --text."
            )
        return [
            int(each) if float(each).is_integer() else float(each) for each in condition.categories
        ]


@dataclass(frozen=True)
class Program:
    """``fields`` is keyed by the model's own column names. Rules are numbered from 1."""

    tree: Tree
    rules: Rules
    fields: dict[str, Field]
    schema: Schema

    @classmethod
    def of(cls, model: Any, names: Mapping[str, str] | None = None) -> "Program":
        if getattr(model, "kind", None) not in ("glassboost", "admnc"):
            raise WhyflagError(
                f"Only rules and a detector's tree can be exported, not a {type(model).__name__}."
            )
        tree, schema = model.tree_, model.schema_
        raw = schema.origin | dict(names or {})
        fields = {
            name: Field.of(schema.by_name[name], raw.get(name) or name) for name in tree.columns
        }
        every = list((dict.fromkeys(schema.names) | raw).items())
        for name, field in fields.items():
            if any(
                other != name and (own or other) == field.name
                for other, own in every[: [n for n, _ in every].index(name)]
            ):
                raise WhyflagError(
                    f"The source file has two fields named {field.name!r}, and the rules "
                    f"use the second. Name it with --rename {name}=NEW."
                )
        return cls(tree, model.rules_, fields, schema)

    def fold(self, leaf: Callable[[int], T], split: Callable[[Field, Condition, T, T], T]) -> T:
        """Build a result from the leaves up. ``leaf`` gets the rule's index, from 0."""
        numbers = iter(range(len(self.rules)))

        def visit(branch: Branch | None) -> T:
            if branch is None:
                return leaf(next(numbers))
            return split(
                self.fields[branch.condition.column],
                branch.condition,
                visit(branch.yes),
                visit(branch.no),
            )

        return visit(self.tree.root)

    def expectations(self, missing: str) -> Iterator[str]:
        """Say what the export expects, in ASCII lines that no name can break out of."""
        kinds = {
            "number": "a number",
            "code": "a number",
            "boolean": "a boolean",
            "text": "text, without padding, in which case matters",
        }
        yield f"Made by whyflag: {len(self.rules)} rules. A missing value is {missing}."
        for field in self.fields.values():
            yield f"{quoted(field.name)} is {kinds[field.kind]}."


def constant(condition: Condition) -> bool | None:
    """Return what a split gives for every value that is not missing, if that is one thing."""
    if isinstance(condition, Range):
        return condition.numbers if condition.upper is None else None
    return None if condition.categories else not condition.inside


def quoted(text: str) -> str:
    """Write text for a comment in any language."""
    safe = (
        c if c.isascii() and (c.isalnum() or c in " ._-+:()[]#%&=,") else f"<U+{ord(c):04X}>"
        for c in text
    )
    return f'"{"".join(safe)}"'
