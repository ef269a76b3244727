"""Traffic that is known to be good."""

import ipaddress
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from whyflag.errors import WhyflagError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_PROTOCOLS = ("tcp", "udp", "icmp", "ipv6-icmp", "sctp", "arp", "igmp", "gre", "esp", "llc")


@dataclass(frozen=True)
class KnownGood:
    """A flow is known good if it meets all that one line says. One network matches either end of
    the flow, and two match its source and its destination."""

    networks: tuple[Network, ...]
    port: int | None
    protocol: str | None

    @classmethod
    def parse(cls, line: str) -> "KnownGood":
        networks, ports, protocols = [], [], []
        for word in line.replace(",", " ").lower().split():
            first, _, second = word.partition("/")
            for part in (first, second) if first in _PROTOCOLS or second in _PROTOCOLS else (word,):
                if part.isascii() and part.isdigit() and int(part) < 2**16:
                    ports.append(int(part))
                elif part in _PROTOCOLS:
                    protocols.append(part)
                elif part not in ("", "*"):
                    networks.append(ipaddress.ip_network(part, strict=False))
        if (
            len(networks) > 2
            or len(ports) > 1
            or len(protocols) > 1
            or not (networks or ports or protocols)
        ):
            raise ValueError("it must have some of: one or two addresses, one port, one protocol")
        return cls(tuple(networks), next(iter(ports), None), next(iter(protocols), None))


def read_known_good(source: str | os.PathLike[str] | Iterable[str]) -> list[KnownGood]:
    """Parse a file, or its lines. ``#`` starts a comment."""
    name = "known-good list"
    if isinstance(source, str | os.PathLike):
        try:
            name, source = str(source), Path(source).read_text("utf-8-sig", "replace").splitlines()
        except OSError as error:
            raise WhyflagError(f"{source}: it cannot be read ({error.strerror}).") from None
    entries = []
    for number, line in enumerate(source, 1):
        try:
            if text := line.partition("#")[0].strip(' \t,"'):
                entries.append(KnownGood.parse(text.replace('"', " ")))
        except ValueError as error:
            raise WhyflagError(
                f"{name}, line {number}: {error}. A line looks like: 10.0.0.0/24 443 tcp"
            ) from None
    return entries


def are_known_good(flows: pl.DataFrame, entries: Sequence[KnownGood]) -> pl.Series:
    addresses = {}
    for text in (
        pl.concat([flows["source"], flows["destination"]]).unique()
        if any(e.networks for e in entries)
        else ()
    ):
        try:
            addresses[text] = ipaddress.ip_address(text)
        except ValueError:  # a name or a MAC address, which no network holds
            continue

    def within(end: str, network: Network) -> pl.Expr:
        return pl.col(end).is_in(
            pl.Series(
                [text for text, address in addresses.items() if address in network], dtype=pl.String
            ).implode()
        )

    known = pl.repeat(False, flows.height, eager=True)
    for entry in entries:
        tests = [
            pl.col(name) == value
            for name in ("port", "protocol")
            if (value := getattr(entry, name)) is not None
        ]
        if len(entry.networks) == 1:
            tests.append(
                within("source", entry.networks[0]) | within("destination", entry.networks[0])
            )
        else:
            tests += map(within, ("source", "destination"), entry.networks)
        known |= flows.select(pl.all_horizontal(tests).fill_null(False)).to_series()
    return known
