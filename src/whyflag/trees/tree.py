"""A binary tree of conditions. What its leaves mean is up to the model that holds it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from whyflag.arrays import Array, Ints
from whyflag.compute import over_rows
from whyflag.modelfile import require
from whyflag.notebook import html_table
from whyflag.table.schema import Batch, Column, Schema
from whyflag.trees.conditions import Condition, Membership, Range, merge
from whyflag.trees.routing import NODE, route

MAX_DEPTH = 32


@dataclass(frozen=True)
class Branch:
    """Rows for which the condition holds go to ``yes``. A leaf is ``None``.

    A numeric condition here has no lower bound.
    """

    condition: Condition
    yes: "Branch | None" = None
    no: "Branch | None" = None

    @cached_property
    def leaves_of_yes(self) -> int:
        return 1 + sum(1 for _ in _splits(self.yes))


class Node(NamedTuple):
    """A node with the condition that leads to it. Its leaves run from ``first`` to before
    ``last``."""

    depth: int
    condition: Condition | None
    first: int
    last: int


@dataclass(frozen=True)
class Tree:
    """Leaves are numbered from 0, depth first and ``yes`` before ``no``."""

    root: Branch | None = None

    @cached_property
    def paths(self) -> list[tuple[Condition, ...]]:
        """The conditions met on the way to each leaf, one for each level."""
        return list(_paths(self.root, ()))

    @cached_property
    def rules(self) -> list[tuple[Condition, ...]]:
        """The conditions of each leaf, one for each column."""
        return [merge(path) for path in self.paths]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(condition.column for path in self.paths for condition in path))

    @property
    def depth(self) -> int:
        return max(map(len, self.paths))

    def leaf_of(self, record: Mapping[str, Any], columns: dict[str, Column]) -> int | None:
        """Return one record's leaf quickly, or ``None`` if a cell on its way is not a plain one."""
        leaf, branch = 0, self.root
        while branch is not None:
            condition = branch.condition
            cell, column = record.get(condition.column, ...), columns[condition.column]
            if (value := column.encode_plain(cell)) is None:
                return None
            if value != value:
                holds = condition.missing
            elif isinstance(condition, Membership):
                holds = (column.categories[int(value)] in condition.categories) == condition.inside
            else:
                holds = condition.numbers if condition.upper is None else value <= condition.upper
            leaf, branch = (leaf, branch.yes) if holds else (leaf + branch.leaves_of_yes, branch.no)
        return leaf

    def nodes(self) -> list[Node]:
        """Return every node, each before its children."""
        return _nodes(self.root, Node(0, None, 0, 1))

    def __str__(self) -> str:
        return "\n".join(" ".join(line).rstrip() for line in self._outline())

    def _repr_html_(self) -> str:
        return html_table(["Condition", "Leaf"], self._outline())

    def _outline(self) -> list[tuple[str, str]]:
        return [
            (
                "|   " * n.depth + str(n.condition or "all rows"),
                f"→ rule {n.last}" * (n.last - n.first == 1),
            )
            for n in self.nodes()
        ]

    def apply(self, batch: Batch, threads: int = 1) -> Ints:
        """Return each row's leaf."""
        leaves = np.zeros(len(batch), np.intp)
        if self.root is not None:
            nodes, tables = self._flatten(batch.columns)
            nodes["column"] = np.array([batch.places[n] for n in self.columns])[nodes["column"]]
            depth = self.depth
            over_rows(
                lambda rows: route(batch.values[rows], nodes, tables, depth, leaves[rows]),
                len(batch),
                threads,
            )
        return leaves

    def _flatten(self, columns: dict[str, Column]) -> tuple[Array, Array]:
        """Lay the tree out for ``route``: leaves first, each its own child, and the root last."""
        records = [(0, np.inf, 1, -1, (leaf, leaf)) for leaf in range(len(self.paths))]
        tables = [np.zeros(0, bool)]
        leaves = iter(range(len(self.paths)))

        def add(branch: Branch | None) -> int:
            if branch is None:
                return next(leaves)
            yes, no, condition = add(branch.yes), add(branch.no), branch.condition
            upper, start = np.inf, -1
            if isinstance(condition, Membership):
                start = sum(map(len, tables)) + 1
                tables.append(np.roll(condition.table(columns[condition.column]), 1))
            elif condition.upper is not None or not condition.numbers:
                upper = np.nan if condition.upper is None else condition.upper
            column = self.columns.index(condition.column)
            records.append((column, upper, condition.missing, start, (no, yes)))
            return len(records) - 1

        add(self.root)
        return np.array(records, NODE), np.concatenate(tables)

    def check(self, schema: Schema) -> None:
        """Check a tree that was read from a file against its schema."""
        require(self.depth <= MAX_DEPTH, "depth")
        for split in _splits(self.root):
            column = schema.by_name.get(split.column)
            require(column and (column.kind == "numeric") == isinstance(split, Range), "column")
            if isinstance(split, Range):
                require(split.lower is None and (split.numbers or split.upper is None), "bound")


def _nodes(branch: Branch | None, node: Node) -> list[Node]:
    if branch is None:
        return [node]
    yes = _nodes(branch.yes, Node(node.depth + 1, branch.condition, node.first, node.first + 1))
    no = _nodes(
        branch.no, Node(node.depth + 1, branch.condition.negated(), yes[0].last, yes[0].last + 1)
    )
    return [node._replace(last=no[0].last), *yes, *no]


def _paths(branch: Branch | None, path: tuple[Condition, ...]) -> Iterator[tuple[Condition, ...]]:
    if branch is None:
        yield path
    else:
        yield from _paths(branch.yes, (*path, branch.condition))
        yield from _paths(branch.no, (*path, branch.condition.negated()))


def _splits(branch: Branch | None) -> Iterator[Condition]:
    if branch is not None:
        yield branch.condition
        yield from _splits(branch.yes)
        yield from _splits(branch.no)
