"""Writes src/formats/onnx/schema_rows.h from the installed onnx package. A test checks that it is current."""

from pathlib import Path

import onnx
from onnx.defs import OpSchema

ROWS = Path(__file__).parent.parent / "src/formats/onnx/schema_rows.h"
KINDS = {
    getattr(OpSchema.AttrType, name): letter
    for name, letter in zip(
        ["INT", "FLOAT", "STRING", "TENSOR", "INTS", "FLOATS", "STRINGS"], "ifstIFS", strict=True
    )
}


def input_letters(schema: OpSchema) -> str:
    variables = [constraint.type_param_str for constraint in schema.type_constraints]
    return "".join(
        chr(ord("A") + variables.index(item.type_str))
        if len(item.types) > 1
        else "f"
        if item.types == {"tensor(float)"}
        else "-"
        for item in schema.inputs
    )


def row(schema: OpSchema) -> str:
    kinds = {name: KINDS.get(attribute.type) for name, attribute in schema.attributes.items()}
    attributes = " ".join(f"{name}:{kind}" for name, kind in sorted(kinds.items()) if kind)
    return f'{{"{schema.name}", "{input_letters(schema)}", {max(schema.min_output, 1)}, "{attributes}"}},\n'


def text() -> str:
    schemas = [each for each in onnx.defs.get_all_schemas() if each.domain == "" and not each.deprecated]
    rows = "".join(row(schema) for schema in sorted(schemas, key=lambda schema: schema.name))
    return f"// Written by scripts/write_schemas.py.\n// clang-format off\n{rows}"


if __name__ == "__main__":
    ROWS.write_text(text())
