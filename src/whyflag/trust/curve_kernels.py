"""Kernels over the tables of ``Curves``, whose docstring gives the layout."""

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.compute import kernel


@kernel()
def count_cells(
    binned: Array, pairs: Ints, offsets: Ints, verdicts: Ints, weights: Floats, sums: Floats
) -> None:
    for t in range(len(pairs)):
        first, second = binned[pairs[t, 0]], binned[pairs[t, 1]]
        for row in range(len(weights)):
            sums[verdicts[row], offsets[t, 0, first[row]] + offsets[t, 1, second[row]]] += weights[
                row
            ]


@kernel()
def add_up(binned: Array, pairs: Ints, offsets: Array, evidence: Floats, sums: Floats) -> None:
    for t in range(len(pairs)):
        first, second, of_first, of_second = (
            binned[pairs[t, 0]],
            binned[pairs[t, 1]],
            offsets[t, 0],
            offsets[t, 1],
        )
        for code in range(len(sums)):
            table, out = evidence[code], sums[code]
            for row in range(len(out)):
                out[row] += table[of_first[first[row]] + of_second[second[row]]]


@kernel()
def add_rows(binned: Array, pairs: Ints, offsets: Array, evidence: Floats, sums: Floats) -> None:
    """As ``add_up``, but ``evidence`` is cells x classes and ``sums`` is rows x classes."""
    for t in range(len(pairs)):
        first, second = binned[pairs[t, 0]], binned[pairs[t, 1]]
        for row in range(len(sums)):
            cell = offsets[t, 0, first[row]] + offsets[t, 1, second[row]]
            for code in range(sums.shape[1]):
                sums[row, code] += evidence[cell, code]


@kernel()
def average(shapes: Ints, gaps: Floats, density: Floats, bases: Floats, given: Floats) -> None:
    """Given one column of a pair, the other keeps its own marginal distribution."""
    for t in range(len(shapes)):
        height, width = shapes[t]
        of_rows, of_columns = np.zeros(height), np.zeros(width)
        for i in range(height):
            for j in range(width):
                of_rows[i] += density[i * width + j]
                of_columns[j] += density[i * width + j]
                bases[t] += gaps[i * width + j] * density[i * width + j]
        for i in range(height):
            for j in range(width):
                given[i] += gaps[i * width + j] * of_columns[j]
                given[height + j] += gaps[i * width + j] * of_rows[i]
        gaps, density = gaps[height * width :], density[height * width :]
        given = given[height + width :]


@kernel()
def add_shares(
    binned: Array,
    pairs: Ints,
    offsets: Array,
    lines: Array,
    own: Floats,
    other: Floats,
    bases: Floats,
    given: Floats,
    values: Floats,
) -> None:
    """Add the two Shapley values of each term's gap between ``own`` and ``other`` evidence."""
    for t in range(len(pairs)):
        first, second, base = binned[pairs[t, 0]], binned[pairs[t, 1]], bases[t]
        to_first, to_second = values[pairs[t, 0]], values[pairs[t, 1]]
        for row in range(len(first)):
            a, b = first[row], second[row]
            cell = offsets[t, 0, a] + offsets[t, 1, b]
            both = own[cell] - other[cell] - base
            lead = given[lines[t, 0, a]] - given[lines[t, 1, b]]
            to_first[row] += (both + lead) / 2
            to_second[row] += (both - lead) / 2
