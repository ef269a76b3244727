"""The kernel that sends rows down a tree."""

import numba
import numpy as np

from whyflag.arrays import Array, Bools, Ints
from whyflag.compute import kernel

# ``table`` is where code 0 of a category split lies among the tables, with the unseen code just
# before it, or -1 for a numeric split. ``child`` is indexed by whether the condition holds.
NODE = np.dtype(
    [("column", "u4"), ("upper", "f8"), ("missing", "u1"), ("table", "i4"), ("child", "u4", 2)],
    align=True,
)
_BLOCK = 128
_SIGNATURES = [
    numba.void(
        numba.types.Array(floats, 2, "A", readonly=True),
        numba.from_dtype(NODE)[::1],
        numba.boolean[::1],
        numba.intp,
        numba.intp[::1],
    )
    for floats in (numba.float32, numba.float64)
]


@kernel(*_SIGNATURES)
def route(values: Array, nodes: Array, tables: Bools, depth: int, leaves: Ints) -> None:
    """Write each row's leaf. A block of rows takes each level together, so their loads overlap."""
    for start in range(0, len(leaves), _BLOCK):
        block, at = values[start : start + _BLOCK], leaves[start : start + _BLOCK]
        for row in range(len(at)):
            at[row] = len(nodes) - 1
        for _ in range(depth):
            for row in range(len(at)):
                node = nodes[np.uint64(at[row])]
                value = np.float64(block[row, node["column"]])
                holds = np.uint8(value <= node["upper"])
                if value != value:
                    holds = node["missing"]
                elif node["table"] >= 0:
                    holds = np.uint8(tables[node["table"] + int(value)])
                at[row] = node["child"][holds]
