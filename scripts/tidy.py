"""Runs clang-tidy on each source file of a finished build, except those that have passed before.

A pass is remembered under a hash of all that decides it: the tool, its configuration, the flags, and the
contents of the file and of every header that it includes. So one cache serves any checkout.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
# Highway would otherwise include each kernel once for every SIMD target.
EXTRA_FLAGS = ["-w", "-DHWY_COMPILE_ONLY_STATIC"]


class Unit(NamedTuple):
    source: Path
    flags: list[str]
    reads: list[Path]


def files_read(build: Path) -> dict[str, list[Path]]:
    """The source and the headers behind each object file, as Ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    blocks = (block.splitlines() for block in listing.split("\n\n") if block.strip())
    return {
        lines[0].partition(": #deps")[0]: [build / line.strip() for line in lines[1:]] for lines in blocks
    }


def parser_flags(command: list[str]) -> list[str]:
    """Only the flags that decide what the code means: clang does not know all of GCC's others."""
    return [
        word
        for before, word in zip(["", *command], command, strict=False)
        if word.startswith(("-D", "-I", "-isystem", "-std")) or before == "-isystem"
    ]


def find_units(build: Path) -> list[Unit]:
    reads = files_read(build)
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_relative_to(ROOT):
            command = shlex.split(entry["command"])
            target = command[command.index("-o") + 1]
            units.append(Unit(source, parser_flags(command) + EXTRA_FLAGS, reads.get(target, [])))
    return units


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def cache_key(unit: Unit, tool_version: bytes) -> str:
    key = hashlib.sha256(tool_version)
    key.update(" ".join([str(unit.source), *unit.flags]).replace(str(ROOT), "").encode())
    configurations = [folder / ".clang-tidy" for folder in unit.source.parents if folder.is_relative_to(ROOT)]
    for path in [*filter(Path.exists, configurations), unit.source, *unit.reads]:
        key.update(digest(path))
    return key.hexdigest()


def check(unit: Unit, stamp: Path) -> bool:
    done = subprocess.run(
        ["clang-tidy", "--quiet", unit.source, "--", *unit.flags], capture_output=True, text=True
    )
    if done.returncode != 0:
        print(done.stdout or done.stderr, end="", flush=True)
    elif unit.reads:  # Without its list of headers, the key would miss a change to one of them.
        stamp.touch()
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a Ninja build folder that is up to date")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "paths", nargs="*", type=Path, default=[ROOT], help="check only these files or folders"
    )
    args = parser.parse_args()

    chosen = [path.resolve() for path in args.paths]
    units = [
        unit for unit in find_units(args.build.resolve()) if any(map(unit.source.is_relative_to, chosen))
    ]
    if not units:
        parser.error("the build has no such source files")
    # The rest of the version text names the host's CPU.
    tool_version = subprocess.check_output(["clang-tidy", "--version"]).partition(b"Host CPU")[0]
    args.cache.mkdir(parents=True, exist_ok=True)
    stamped = [(unit, args.cache / cache_key(unit, tool_version)) for unit in units]
    pending = [(unit, stamp) for unit, stamp in stamped if not stamp.exists()]
    print(f"clang-tidy: {len(pending)} of {len(units)} files to check", flush=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        failures = list(pool.map(lambda job: check(*job), pending)).count(False)
    if failures:
        print(f"clang-tidy: {failures} files failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
