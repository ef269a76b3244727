"""Sizes past which input is refused. Each is far above real use."""

MAX_COLUMNS = 10_000
MAX_LINE_BYTES = 16 * 2**20
MAX_JSON_DEPTH = 64
MAX_MODEL_BYTES = 512 * 2**20
MAX_CLASSES = 100
