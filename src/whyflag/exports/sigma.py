"""Sigma 2.1: one rule for each leaf that flags."""

import uuid
from dataclasses import replace
from typing import Any

from whyflag.errors import WhyflagError, listing, need
from whyflag.exports.program import EXACT, Field, Program
from whyflag.flows.fields import find_fields
from whyflag.rules import Rule
from whyflag.trees.conditions import Condition, Range

_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_OID, "whyflag")
# From the taxonomy of category: network, service: connection.
_STANDARD = {
    "source": "source.ip",
    "destination": "destination.ip",
    "source_port": "source.port",
    "port": "destination.port",
    "protocol": "network.transport",
    "duration": "event.duration",
    "bytes_out": "source.bytes",
    "bytes_in": "destination.bytes",
    "packets_out": "source.packets",
    "packets_in": "destination.packets",
}
_OF_ZEEK = {
    "service": "network.protocol",
    "conn_state": "network.state",
    "history": "network.history",
}


def with_standard_names(program: Program) -> Program:
    """Rename the fields, or refuse one that has no standard field with the same values."""
    roles, layout = find_fields(program.schema.names)
    names = {name: _STANDARD[role] for role, name in roles.items() if role in _STANDARD}
    names |= _OF_ZEEK if program.schema.format == "Zeek" else {}
    if layout.seconds != 1:
        names.pop(roles.get("duration", ""), None)
    if not all(
        name.islower()
        for name in getattr(program.schema.by_name.get(roles.get("protocol", "")), "categories", ())
    ):
        del names[roles["protocol"]]
    if absent := [name for name in program.fields if name not in names]:
        raise WhyflagError(
            f"Sigma has no standard field with the values of {listing(map(repr, absent))}. "
            "Export with the log's own names, or fit with --ignore."
        )
    return replace(
        program,
        fields={name: replace(field, name=names[name]) for name, field in program.fields.items()},
    )


def to_sigma(program: Program, *, standard: bool = False) -> str:
    if program.rules[0].flags is None:
        raise WhyflagError("Sigma needs to know the normal class. Fit with --normal.")
    if not (flagging := [rule for rule in program.rules if rule.flags and rule.conditions]):
        raise WhyflagError("No rule flags by a condition, so there is nothing for Sigma to match.")
    source = {"product": (program.schema.format or "table").lower().split()[0]}
    source |= {"service": "conn"} if program.schema.format == "Zeek" else {}
    source = {"category": "network", "service": "connection"} if standard else source
    comment = "".join(f"# {line}\n" for line in program.expectations("null or absent"))
    documents = [_document(program, rule, dict(source)) for rule in flagging]
    return comment + str(need("yaml", "sigma").safe_dump_all(documents, sort_keys=False, width=100))


def _document(program: Program, rule: Rule, source: dict[str, str]) -> dict[str, Any]:
    selections: dict[str, Any] = {}
    tests = [_test(program.fields[each.column], each, selections) for each in rule.conditions]
    detection = selections | {"condition": " and ".join(tests)}
    return {
        "title": f"whyflag rule {rule.number}",
        "id": str(uuid.uuid5(_NAMESPACE, repr((source, detection)))),
        "status": "experimental",
        "description": str(rule),
        "logsource": source,
        "detection": detection,
        "level": "medium",
    }


def _test(field: Field, condition: Condition, selections: dict[str, Any]) -> str:
    """Add a selection for each comparison, since a key that is repeated would overwrite."""
    if "|" in field.name or not field.name:
        raise WhyflagError(f"Sigma cannot name the field {field.name!r}. Use --rename.")

    def select(modifier: str, value: Any) -> str:
        selections[name := f"selection_{len(selections) + 1}"] = {field.name + modifier: value}
        return name

    parts, positive = [], True
    if isinstance(condition, Range):
        for modifier, bound in (("|gt", condition.lower), ("|lte", condition.upper)):
            if bound is not None and abs(bound) >= EXACT:
                raise WhyflagError(
                    f"Sigma cannot compare {field.name!r} with {bound:g} as the model does, "
                    "since that is beyond 2^53."
                )
            if bound is not None:
                parts.append(select(modifier, int(bound) if float(bound).is_integer() else bound))
        positive = bool(parts) or not condition.numbers
    elif not (values := field.values(condition)):
        positive = condition.inside
    else:
        if field.kind == "text":
            values = [
                value.replace("\\", "\\\\").replace("*", "\\*").replace("?", "\\?")
                for value in values
            ]
        positive = condition.inside
        parts.append("not " * (not positive) + select("|cased" * (field.kind == "text"), values))
    # Backends differ in what a negation makes of null, so null is always tested for itself.
    null = select("", None) if condition.missing or not positive or not parts else ""
    parts += [f"not {null}"] * (not positive)
    either = [" and ".join(parts)] * bool(parts) + [null] * condition.missing
    return f"({' or '.join(either) or f'{null} and not {null}'})"
