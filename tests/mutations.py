from hypothesis import strategies as st


def mutations(content):
    """Overwrite, delete or insert bytes in a few places, and perhaps cut the end off."""
    pieces = st.binary(max_size=3) | st.sampled_from([bytes([b]) for b in b"\t\n\r,#'\"{}[]\\@-9e"])
    edits = st.lists(st.tuples(st.integers(0, len(content)), st.integers(0, 6), pieces), max_size=4)

    def apply(edits, end):
        mutated = bytearray(content)
        for at, length, piece in edits:
            mutated[at : at + length] = piece
        return bytes(mutated[:end])

    return st.builds(apply, edits, st.none() | st.none() | st.integers(0, len(content)))
