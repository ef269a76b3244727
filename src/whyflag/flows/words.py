"""Amounts, spans of time and connection states in plain words."""

from whyflag import wording

# After Zeek's documentation of conn.log.
_STATES = {
    "S0": "got no reply",
    "S1": "was established and never closed",
    "SF": "completed normally",
    "REJ": "was refused",
    "S2": "was closed by the source only",
    "S3": "was closed by the destination only",
    "RSTO": "was established and then reset by the source",
    "RSTR": "was reset by the destination",
    "RSTOS0": "was opened and reset by the source, with no reply",
    "RSTRH": "was accepted and reset by the destination, with no opening seen",
    "SH": "was opened and closed by the source, with no reply",
    "SHR": "was accepted and closed by the destination, with no opening seen",
    "OTH": "had no handshake",
}
_EVENTS = {
    "s": "SYN", "h": "SYN-ACK", "a": "ACK", "d": "data", "f": "FIN", "r": "reset",
    "c": "bad checksum", "g": "gap", "t": "retransmission", "w": "zero window",
    "i": "inconsistent flags", "q": "conflicting flags",
}  # fmt: skip


def size(count: float) -> str:
    """Write bytes to three digits, in powers of 1,000."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


def span(seconds: float) -> str:
    for unit, length, most in (
        ("ms", 1e-3, 1),
        ("s", 1, 120),
        ("min", 60, 7200),
        ("h", 3600, 259_200),
    ):
        if seconds < most:
            return f"{seconds / length:.{1 if seconds < 9.95 * length else 0}f} {unit}".replace(
                ".0 ", " "
            )
    return f"{seconds / 86_400:,.0f} days"


def share(part: float) -> str:
    """Write a share in whole percent, and never round it to all or none."""
    return f"{min(max(round(100 * part), int(part > 0)), 99 + (part >= 1))}%"


def state(code: str | None, history: str | None) -> str | None:
    """Put Zeek's ``conn_state`` and ``history`` into words. Upper case is the source's doing."""
    if code not in _STATES:
        return None
    sides = [
        f"the {side} sent {', '.join(dict.fromkeys(_EVENTS[letter.lower()] for letter in own))}"
        for side, case in (("source", str.isupper), ("destination", str.islower))
        if (
            own := [
                letter for letter in history or "" if letter.lower() in _EVENTS and case(letter)
            ]
        )
    ]
    return _STATES[code] + (f" ({'; '.join(sides)})" if sides else "")


def name(text: str) -> str:
    """Write an address or a protocol, which is the log's own text."""
    return wording.category(text)
