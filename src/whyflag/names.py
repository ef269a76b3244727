"""Finding a column by the name or position that a user gave."""

import difflib
import re
from collections.abc import Iterable, Sequence

from whyflag.errors import WhyflagError, listing


def loose(name: str) -> str:
    """Return the name without the case, spaces and separators that copies of a file differ in."""
    return re.sub(r"[\s_.\-]+", "", name).casefold()


def match_names(wanted: Iterable[str], present: Sequence[str]) -> dict[str, str]:
    """Map each wanted name to the present one that is equal, or else alone in being loosely equal.

    Names that have no match are left out.
    """
    wanted = list(wanted)
    exact = set(present).intersection(wanted)
    if len(exact) == len(wanted):
        return {name: name for name in wanted}
    similar: dict[str, list[str]] = {}
    for name in present:
        if name not in exact:
            similar.setdefault(loose(name), []).append(name)
    found = {name: [name] if name in exact else similar.get(loose(name), []) for name in wanted}
    return {name: matches[0] for name, matches in found.items() if len(matches) == 1}


def find_column(given: str | int, present: Sequence[str], purpose: str) -> str:
    """Resolve a name, or a position that counts from 1 (from the end if negative)."""
    given = str(given)
    if match := match_names([given], present):
        return match[given]
    if re.fullmatch(r"-?[0-9]{1,9}", given):
        position = int(given)
        if 0 < abs(position) <= len(present):
            return present[position - 1 if position > 0 else position]
        raise WhyflagError(
            f"{purpose}: there is no column {position}. Positions run from 1 to {len(present)}, "
            "and -1 is the last."
        )
    close = difflib.get_close_matches(given, present, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    raise WhyflagError(
        f"{purpose}: there is no column {given!r}. {hint}"
        f"The columns are {listing(map(repr, present), 50)}."
    )


def unique_names(raw: Sequence[str]) -> list[str]:
    """Strip padding, name blank columns by position, and number repeats as pandas does."""
    stripped = [name.strip() or f"column_{at}" for at, name in enumerate(raw, 1)]
    taken = set(stripped)
    repeats: dict[str, int] = {}
    names = []
    for name in stripped:
        unique = name
        if name in repeats:
            while unique in taken:
                repeats[name] += 1
                unique = f"{name}.{repeats[name]}"
            taken.add(unique)
        repeats.setdefault(name, 0)
        names.append(unique)
    return names
