"""A Python module that imports nothing."""

import textwrap

from whyflag.exports.program import Field, Program, constant
from whyflag.trees.conditions import Condition, Range


def to_python(program: Program) -> str:
    """It defines ``rule(row)`` and ``predict(row)``, for a mapping from fields to values."""
    variables = {field: f"x{at}" for at, field in enumerate(program.fields.values())}

    def holds(field: Field, condition: Condition) -> str:
        cell = variables[field]
        if (always := constant(condition)) is not None:
            test = str(always)
        elif isinstance(condition, Range):
            test = f"{cell} <= {condition.upper!r}"
        else:
            test = (
                f"{cell} {'in' if condition.inside else 'not in'} "
                f"{{{', '.join(map(ascii, field.values(condition)))}}}"
            )
        return (
            f"{cell} is None or {test}" if condition.missing else f"{cell} is not None and {test}"
        )

    reading = "".join(
        f"{name} = _{'value' if field.kind == 'text' else 'number'}(row.get({field.name!a}))\n"
        for field, name in variables.items()
    )
    body = program.fold(
        lambda at: f"return {at + 1}\n",
        lambda field, condition, yes, no: (
            f"if {holds(field, condition)}:\n{textwrap.indent(yes, '    ')}{no}"
        ),
    )
    comment = "".join(f"# {line}\n" for line in program.expectations("None, NaN or an absent key"))
    return f'''{comment}
VERDICTS = { {rule.number: rule.verdict for rule in program.rules}!a}


def rule(row):
    """Return the number of the rule that the row matches."""
{textwrap.indent(reading + body, "    ")}

def predict(row):
    return VERDICTS[rule(row)]


def _value(cell):
    return cell if cell == cell else None


def _number(cell):
    return None if cell is None else _value(float(cell))
'''
