"""Kernels of the tree search: histograms, the exact two-level solution, and pruning of options.

A leaf's gain is the weight that it gets right, less a constant for each row. It is the largest of
0 and its channels. Two classes need one channel, the second's weight less the first's.
"""

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.compute import kernel

BINS = 24


@kernel()
def add_rows(
    bins: Array,
    rows: Ints,
    labels: Ints,
    weights: Floats,
    channels: Ints,
    singles: Floats,
    pairs: Floats,
) -> None:
    """Add rows to ``singles[column, bin, class]`` and ``pairs[pair, channel, bin, bin]``.

    Pairs run (0, 0), (0, 1), ... (1, 1), (1, 2), and so on. ``channels`` has each class's channel,
    or -1 for a class that is too light to win a leaf.
    """
    width, depth = bins.shape[1], pairs.shape[1]
    flat = pairs.reshape(-1)
    stride = np.uint64(depth * BINS * BINS)
    own = np.empty((len(rows), width), np.uint8)
    signed = np.zeros(len(rows))
    starts = np.zeros(len(rows), np.uint64)
    for at, row in enumerate(rows):
        label = labels[row]
        for column in range(width):
            own[at, column] = bins[row, column]
            singles[column, bins[row, column], label] += weights[row]
        if channels[label] >= 0:
            signed[at] = -weights[row] if len(channels) == 2 and label == 0 else weights[row]
            starts[at] = channels[label] * BINS * BINS
    pair = np.uint64(0)
    for first in range(width):
        for at in range(len(rows)):
            cell = pair * stride + starts[at] + np.uint64(own[at, first]) * np.uint64(BINS)
            weight, others = signed[at], own[at, first:]
            for second in range(len(others)):
                flat[cell + others[second]] += weight
                cell += stride
        pair += np.uint64(width - first)


@kernel(fastmath=True)
def two_levels(pairs: Floats, orders: Ints, active: Ints, gains: Floats) -> None:
    """Fill ``gains[a, t, side, b]``: the best gain of one side of cut ``t`` of column ``a``, when
    that side is split on column ``b``. In the last place of ``b``, the side stays a leaf.

    Cut ``t`` puts the bins ``orders[a, :t + 1]`` on side 0. Only ``active`` channels are read.
    """
    width = len(orders)
    sums = np.empty((BINS, BINS))
    quarters = np.empty((4, BINS, BINS))
    pair = 0
    for a in range(width):
        for b in range(a, width):
            quarters.reshape(-1)[:] = 0.0
            for channel in active:
                for t in range(BINS):
                    line, running = pairs[pair, channel, orders[a, t]], 0.0
                    for u in range(BINS):
                        running += line[np.uint64(orders[b, u])]
                        sums[t, u] = running
                for t in range(1, BINS):
                    for u in range(BINS):
                        sums[t, u] += sums[t - 1, u]
                total = sums[BINS - 1, BINS - 1]
                for t in range(BINS):
                    low = sums[t, BINS - 1]
                    for u in range(BINS):
                        both, across = sums[t, u], sums[BINS - 1, u] - sums[t, u]
                        quarters[0, t, u] = max(quarters[0, t, u], both)
                        quarters[1, t, u] = max(quarters[1, t, u], low - both)
                        quarters[2, t, u] = max(quarters[2, t, u], across)
                        quarters[3, t, u] = max(quarters[3, t, u], total - low - across)
            for side in range(2):
                for t in range(BINS):
                    below_a = below_b = 0.0
                    for u in range(BINS):
                        below_a = max(
                            below_a, quarters[2 * side, t, u] + quarters[2 * side + 1, t, u]
                        )
                        below_b = max(below_b, quarters[side, u, t] + quarters[side + 2, u, t])
                    gains[a, t, side, b] = below_a
                    gains[b, t, side, a] = below_b
                    gains[a, t, side, width] = quarters[2 * side, t, BINS - 1]
            pair += 1


@kernel(fastmath=True)
def best_cuts(gains: Floats, best: Floats) -> None:
    """Fill ``best[a, b, c]`` with the best gain of a cut of ``a`` above ``b`` and ``c``."""
    for a in range(len(gains)):
        for t in range(BINS - 1):
            for b in range(gains.shape[3]):
                for c in range(gains.shape[3]):
                    best[a, b, c] = max(best[a, b, c], gains[a, t, 0, b] + gains[a, t, 1, c])


@kernel()
def undominated(columns: Array, strata: Ints, leaves: Ints, each: int, kept: Ints) -> int:
    """Go through options by falling gain, and keep ``each`` of a stratum at the most.

    An option is passed over if a kept one has no more leaves and no column that it lacks.
    """
    taken = np.zeros(strata.max() + 1, np.intp)
    count = 0
    for option in range(len(columns)):
        useful = taken[strata[option]] < each
        for at in range(count):
            if not useful:
                break
            other = kept[at]
            useful = columns[other] & ~columns[option] != 0 or leaves[other] > leaves[option]
        if useful:
            kept[count] = option
            taken[strata[option]] += 1
            count += 1
    return count
