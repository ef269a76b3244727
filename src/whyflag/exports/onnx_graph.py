"""An ONNX model with an input for each field, and the outputs ``prediction`` and ``rule``."""

from typing import Any

import numpy as np

from whyflag.errors import WhyflagError, need
from whyflag.exports.program import Field, Program, constant
from whyflag.trees.conditions import Condition, Range

MISSING = ":missing"  # ONNX has no null text, so each text input has a mask with this ending


def to_onnx(program: Program) -> bytes:
    onnx = need("onnx", "onnx")
    helper, types = onnx.helper, onnx.TensorProto
    nodes, constants = list[Any](), list[Any]()
    fields = list(program.fields.values())
    if not fields:
        raise WhyflagError("These rules use no column, so an ONNX model would have no input.")
    inputs = [(f.name, types.STRING if f.kind == "text" else types.DOUBLE) for f in fields]
    inputs += [(f.name + MISSING, types.BOOL) for f in fields if f.kind == "text"]
    names = [name for name, _ in inputs] + ["prediction", "rule"]
    if clashing := [
        name
        for name in names
        if names.count(name) > 1 or name.startswith("whyflag/") or "\0" in name
    ]:
        raise WhyflagError(f"ONNX cannot have an input named {clashing[0]!r} here. Use --rename.")

    def node(operator: str, *given: str, out: str = "", **attributes: Any) -> str:
        nodes.append(
            helper.make_node(operator, given, [out or f"whyflag/{len(nodes)}"], **attributes)
        )
        return str(nodes[-1].output[0])

    def value(cells: Any) -> str:
        constants.append(
            onnx.numpy_helper.from_array(np.asarray(cells), f"whyflag/c{len(constants)}")
        )
        return str(constants[-1].name)

    def holds(field: Field, condition: Condition) -> str:
        absent = field.name + MISSING if field.kind == "text" else node("IsNaN", field.name)
        if (always := constant(condition)) is not None:
            test = value(always)
        elif isinstance(condition, Range):
            test = node("LessOrEqual", field.name, value(np.float64(condition.upper or 0)))
        else:
            listed = field.values(condition)
            if field.kind == "text":
                found = node(
                    "LabelEncoder",
                    field.name,
                    domain="ai.onnx.ml",
                    keys_strings=listed,
                    values_int64s=[1] * len(listed),
                    default_int64=0,
                )
            else:
                equal = node(
                    "Equal",
                    node("Unsqueeze", field.name, value([1])),
                    value(np.array(listed, np.float64)),
                )
                found = node(
                    "ReduceSum", node("Cast", equal, to=types.INT64), value([1]), keepdims=0
                )
            test = node("Equal", found, value(np.int64(condition.inside)))
        return (
            node("Or", absent, test)
            if condition.missing
            else node("And", node("Not", absent), test)
        )

    rule = program.fold(
        lambda at: value(np.int64(at + 1)),
        lambda field, condition, yes, no: node("Where", holds(field, condition), yes, no),
    )
    verdicts = [program.rules[0].verdict, *(each.verdict for each in program.rules)]
    table = value(np.array(verdicts, object if isinstance(verdicts[0], str) else None))
    node("Gather", table, node("Identity", rule, out="rule"), out="prediction")
    outputs = [("prediction", constants[-1].data_type), ("rule", types.INT64)]
    sides = (
        [helper.make_tensor_value_info(name, kind, ["rows"]) for name, kind in side]
        for side in (inputs, outputs)
    )
    about = "\n".join(
        [
            *program.expectations(f"NaN, or true in a text's input that ends in {MISSING}"),
            "Numbers and booleans are doubles.",
        ]
    )
    versions = [helper.make_opsetid("", 16), helper.make_opsetid("ai.onnx.ml", 2)]
    model = helper.make_model(
        helper.make_graph(nodes, "whyflag", *sides, constants),
        opset_imports=versions,
        ir_version=8,
        doc_string=about,
        producer_name="whyflag",
    )
    return bytes(model.SerializeToString())
