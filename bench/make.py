"""Writes a set of models into a folder, as NAME.onnx and NAME.json."""

import argparse
import importlib
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.make", description=__doc__)
    parser.add_argument("set", choices=["zoo", "further", "traps", "pretrained"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="models to write (default: all)")
    args = parser.parse_args()

    # Imported by name, so that the traps need no PyTorch.
    module = importlib.import_module(f"bench.recipes.{args.set}")
    if unknown := [name for name in args.names if name not in module.RECIPES]:
        parser.error(f"no model {unknown[0]} in {args.set}, which has {', '.join(module.RECIPES)}")
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names or module.RECIPES:
        path = args.folder / f"{name}.onnx"
        module.export(module.RECIPES[name], path)
        print(f"{path}: {path.stat().st_size:,} bytes", flush=True)


if __name__ == "__main__":
    main()
