"""Sizes past which input is refused, or is handled in parts."""

MAX_COLUMNS = 10_000
MAX_LINE_BYTES = 16 * 2**20
MAX_JSON_DEPTH = 64
MAX_MODEL_BYTES = 512 * 2**20
MAX_CLASSES = 100


class Batching:
    """A table is held in memory up to so many bytes of files, or cells. A larger one is cut into
    parts of so many."""

    bytes_in_memory = 2**26
    bytes_of_a_part = 2**23
    cells_in_memory = 2**24
    cells_of_a_part = 2**21
    cells_of_a_sample = 2**25
    rows_of_a_bucket = 2**19

    @classmethod
    def rows_of_a_part(cls, width: int) -> int:
        return cls.cells_of_a_part // max(width, 8) + 1

    @classmethod
    def rows_of_a_sample(cls, most: int, width: int) -> int:
        return min(most, max(cls.cells_of_a_sample // max(width, 1), 10_000))

    @classmethod
    def buckets(cls, rows: int) -> int:
        """Return into how many buckets the rows of a large table are dealt."""
        return min(rows // cls.rows_of_a_bucket + 1, 256)
