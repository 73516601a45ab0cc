"""Writes the tables of docs/operators.md from the registry of a build. A test checks that they are current.

python scripts/write_operators.py build/dev
"""

import collections
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import onnx

PAGE = Path(__file__).parent.parent / "docs/operators.md"
MARK = "<!-- scripts/write_operators.py writes all below this line. -->\n"
OLDEST_OPSET = 6
CONTRIB = "com.microsoft."
TENSORFLOW = "Besides the calls, control flow, lists and variables of [tensorflow.md](tensorflow.md):"
# The importer replaces these, so the registry never sees them.
IMPORTED = {"Constant": "rewritten", "Scatter": "rewritten", "Upsample": "rewritten"}


def registry(build: Path) -> dict[str, str]:
    listed = subprocess.run([build / "tests/list_operators"], check=True, capture_output=True, text=True)
    return IMPORTED | dict(line.split() for line in listed.stdout.splitlines())


def standard_versions() -> dict[str, list[int]]:
    """Of each operator: the version that the oldest opset has, and all later ones."""
    found = collections.defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == "" and not schema.deprecated:
            found[schema.name].append(schema.since_version)
    return {
        name: sorted({max(version, OLDEST_OPSET) for version in versions})
        for name, versions in sorted(found.items())
    }


def tensorflow_names(kinds: dict[str, str]) -> list[str]:
    """Without the operators that only the importer adds."""
    names = {name.removeprefix("tf.") for name in kinds if name.startswith("tf.")}
    return sorted(name for name in names if not re.fullmatch(r"After|Fourier|ToBool|List(?!Diff)\w+", name))


def text(build: Path) -> str:
    kinds, standard = registry(build), standard_versions()
    lines = ["", "## ai.onnx", "", "| Operator | Versions | Kind |", "|---|---|---|"]
    for name, versions in standard.items():
        if name in kinds:
            lines.append(f"| {name} | {', '.join(map(str, versions))} | {kinds[name]} |")
    lines += [
        "",
        textwrap.fill(f"Refused: {', '.join(name for name in standard if name not in kinds)}.", 118),
    ]
    lines += ["", "## com.microsoft", "", "| Operator | Kind |", "|---|---|"]
    lines += [f"| {name.removeprefix(CONTRIB)} | {kind} |" for name, kind in kinds.items() if CONTRIB in name]
    lines += [
        "",
        "## TensorFlow",
        "",
        TENSORFLOW,
        "",
        textwrap.fill(f"{', '.join(tensorflow_names(kinds))}.", 118),
    ]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(Path(sys.argv[1])))
