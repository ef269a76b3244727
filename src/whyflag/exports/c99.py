"""One C99 header, with no allocation and no library."""

import re
import textwrap

from whyflag.errors import WhyflagError
from whyflag.exports.program import Field, Program, constant, quoted
from whyflag.table.frames import spell
from whyflag.trees.conditions import Condition, Range

_AMONG = """/* Whether the text is among the count strings that follow one another in list. */
static inline int {name}_among(const char *text, const char *list, int count) {{
    for (; count > 0; count--) {{
        const char *at = text;
        while (*list && *list == *at) list++, at++;
        if (*list == *at) return 1;
        while (*list++) {{}}
    }}
    return 0;
}}
"""
_LONGEST_LITERAL = 4000  # C99 promises 4,095 bytes


def members(program: Program) -> dict[Field, str]:
    """Name each field's member. The number keeps it apart from keywords, macros and the others."""
    fields = enumerate(program.fields.values(), 1)
    return {
        field: f"f{at}_{re.sub(r'[^A-Za-z0-9]+', '_', field.name).strip('_')[:40]}"
        for at, field in fields
    }


def to_c(program: Program, name: str = "whyflag") -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise WhyflagError(f"name is {name!r}; it must be a C identifier.")
    names = members(program)

    def holds(field: Field, condition: Condition) -> str:
        cell = f"row->{names[field]}"
        absent = f"!{cell}" if field.kind == "text" else f"{cell} != {cell}"
        if (always := constant(condition)) is not None:
            test = str(int(always))
        elif isinstance(condition, Range):
            test = f"{cell} <= {float(condition.upper or 0).hex()} /* {condition.upper!r} */"
        else:
            listed = field.values(condition)
            options = (
                _text_tests(name, cell, listed)
                if field.kind == "text"
                else [f"{cell} == {float(v)!r}" for v in listed]
            )
            test = f"{'' if condition.inside else '!'}({' || '.join(options)})"
        return f"{absent} || {test}" if condition.missing else f"!({absent}) && {test}"

    body = program.fold(
        lambda at: f"return {at + 1};\n",
        lambda field, condition, yes, no: (
            f"if ({holds(field, condition)}) {{\n{textwrap.indent(yes, '    ')}}}\n{no}"
        ),
    )
    comment = "\n   ".join(
        [
            *program.expectations("NaN, or a null pointer for text"),
            "Text is UTF-8, and a boolean is 0 or 1.",
        ]
    )
    declared = "".join(
        f"    {'const char *' if f.kind == 'text' else 'double '}{n}; /* {quoted(f.name)} */\n"
        for f, n in names.items()
    )
    verdicts = list(dict.fromkeys(spell(rule.verdict) for rule in program.rules))
    labels = [
        " ".join(f"case {r.number}:" for r in program.rules if spell(r.verdict) == v)
        for v in verdicts
    ]
    cases = "".join(
        f"    {own} return {_literal([v])};\n" for own, v in zip(labels, verdicts, strict=True)
    )
    return f"""/* {comment} */
#ifndef {name.upper()}_RULES_H
#define {name.upper()}_RULES_H
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "These rules test for NaN, so they need IEEE arithmetic."
#endif
typedef char {name}_needs_64_bit_double[sizeof(double) == 8 ? 1 : -1];

struct {name}_row {{
{declared or "    char unused;" + chr(10)}}};

{_AMONG.format(name=name)}
/* The number of the rule that the row matches. */
static inline int {name}_rule(const struct {name}_row *row) {{
    (void)row;
{textwrap.indent(body, "    ")}}}

static inline const char *{name}_verdict(int rule) {{
    switch (rule) {{
{cases}    default: return 0;
    }}
}}
#endif
"""


def _text_tests(name: str, cell: str, listed: list[str]) -> list[str]:
    runs: list[list[str]] = [[]]
    for text in listed:
        if runs[-1] and len("\0".join([*runs[-1], text]).encode()) > _LONGEST_LITERAL:
            runs.append([])
        runs[-1].append(text)
    return [f"{name}_among({cell}, {_literal(run)}, {len(run)})" for run in runs]


def _literal(texts: list[str]) -> str:
    if wrong := [text for text in texts if "\0" in text]:
        raise WhyflagError(f"A C string cannot hold {wrong[0]!r}.")
    plain = re.compile(rb"[\w .:/+-]")
    return (
        '"'
        + "".join(
            chr(b) if plain.match(bytes([b])) else f"\\{b:03o}" for b in "\0".join(texts).encode()
        )
        + '"'
    )
