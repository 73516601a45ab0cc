"""Scores a folder of models. The exit status is 1 if any falls short."""

import argparse
import statistics
import sys
from pathlib import Path

from bench.scores import Result, memory, outputs, shapes, speed
from bench.suite import Model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.score", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for module in (outputs, shapes, speed, memory):
        name, text = module.__name__.rpartition(".")[2], module.__doc__ or ""
        command = commands.add_parser(name, help=text.partition("\n")[0], description=text)
        command.add_argument("folder", type=Path)
        command.add_argument("names", nargs="*", help="models to score (default: all)")
        command.set_defaults(score=module.score)
        if hasattr(module, "add_options"):
            module.add_options(command)
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    paths = [args.folder / f"{name}.onnx" for name in args.names] or sorted(args.folder.glob("*.onnx"))
    if not paths:
        sys.exit(f"no models in {args.folder}; write them with python -m bench.make")
    results = []
    for path in paths:
        try:
            result = args.score(Model.read(path), args)
        except Exception as failure:
            result = Result(False, f"{type(failure).__name__}: {' '.join(str(failure).split())[:200]}")
        results.append(result)
        print(f"{path.stem:22} {'ok    ' if result.holds else 'FAILED'} {result.text}", flush=True)

    held = sum(result.holds for result in results)
    print(f"{held} of {len(results)} models hold")
    if speeds := [result.speed for result in results if result.speed is not None]:
        mean = statistics.geometric_mean(speeds)
        print(f"speed of {len(speeds)} models: geometric mean {mean:.2f}x, lowest {min(speeds):.2f}x")
    return held != len(results)


if __name__ == "__main__":
    sys.exit(main())
