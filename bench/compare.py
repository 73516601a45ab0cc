"""Compares Lamina with ONNX Runtime and OpenVINO: latency, load time, memory, and the machine's limits.

Makes the zoo if FOLDER has no models, prints Markdown tables, and draws a chart. Run it on an idle machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench.chart import bar_chart
from bench.engines import ENGINES, in_new_process, open_engine
from bench.scores.memory import status_mib
from bench.suite import Model

ROUNDS = 3
SECONDS_A_ROUND = 1.0
TITLES = {"lamina": "Lamina", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


@dataclass
class Measure:
    call_ms: float
    start_ms: float
    """Loading and the first call, with the engine already imported."""
    mib: float
    """The rise in resident memory from before loading until after the calls."""


@dataclass
class Limits:
    flops: float
    bytes: float


def measure(engine: str, model: Model, threads: int) -> Measure:
    __import__(engine)
    feeds = model.feeds(model.dims["usual"])
    before, start = status_mib("VmRSS"), time.perf_counter()
    run = open_engine(engine, model.path, threads)
    run(feeds)
    started = time.perf_counter() - start
    times: list[float] = []
    while len(times) < 5 or sum(times) < SECONDS_A_ROUND:
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    return Measure(statistics.median(times) * 1e3, started * 1e3, status_mib("VmRSS") - before)


def measure_in_turns(model: Model, threads: int) -> dict[str, Measure]:
    rounds = [
        {each: in_new_process(measure, each, model, threads) for each in ENGINES} for _ in range(ROUNDS)
    ]
    fields = ("call_ms", "start_ms", "mib")
    return {
        engine: Measure(
            *(statistics.median(getattr(row[engine], field) for row in rounds) for field in fields)
        )
        for engine in ENGINES
    }


def machine_limits(build: Path, threads: int) -> Limits:
    command = [f"{build}/bench/micro/limits_bench", "--benchmark_format=json", "--benchmark_repetitions=3"]
    rows = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["benchmarks"]
    rows = [row for row in rows if row["threads"] == threads and row["run_type"] == "iteration"]
    return Limits(
        *(
            max(row["items_per_second"] for row in rows if row["name"].startswith(name))
            for name in ("flops", "bytes")
        )
    )


def use_of_machine(build: Path, model: Model, threads: int, call_ms: float, limits: Limits) -> list[str]:
    """The shares of the two limits that a call reaches, and the operators that take its time."""
    dims = [f"--dim={name}={size}" for name, size in model.dims["usual"].items()]
    command = [
        f"{build}/lamina",
        "bench",
        str(model.path),
        *dims,
        f"--threads={threads}",
        "--runs=3",
        "--json",
    ]
    operators = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["operators"]
    total = sum(row["ms"] for row in operators)
    flops, moved = (sum(row[rate] * row["ms"] * 1e6 for row in operators) for rate in ("gflops", "gb_per_s"))
    return [
        f"{flops / (call_ms / 1e3) / limits.flops:.0%}",
        f"{moved / (call_ms / 1e3) / limits.bytes:.0%}",
        ", ".join(
            f"{row['op']} {row['ms'] / total:.0%}" for row in operators[:3] if row["ms"] > 0.02 * total
        ),
    ]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.compare", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build/dev"))
    parser.add_argument("--threads", type=int, choices=(1, 2), default=2)
    parser.add_argument("--chart", type=Path, default=Path("docs/speed.svg"))
    args = parser.parse_args()
    if not any(args.folder.glob("*.onnx")):
        subprocess.run(
            [sys.executable, "-m", "bench.make", "zoo", args.folder], check=True, stdout=sys.stderr
        )

    limits = machine_limits(args.build, args.threads)
    print(f"Limits: {limits.flops / 1e9:.0f} GFLOP/s, {limits.bytes / 1e9:.1f} GB/s from main memory\n")
    ratios: dict[str, float] = {}
    speed, start, use = [], [], []
    for path in sorted(args.folder.glob("*.onnx")):
        model = Model.read(path)
        ours, *peers = results = list(measure_in_turns(model, args.threads).values())
        ratios[path.stem] = min(peer.call_ms for peer in peers) / ours.call_ms
        speed.append([path.stem, *(f"{each.call_ms:.1f}" for each in results), f"{ratios[path.stem]:.2f}"])
        start.append([path.stem, *(f"{each.start_ms:.0f} ms, {each.mib:.0f} MiB" for each in results)])
        use.append([path.stem, *use_of_machine(args.build, model, args.threads, ours.call_ms, limits)])

    speed.append(["geometric mean", "", "", "", f"{statistics.geometric_mean(ratios.values()):.2f}"])
    print_table(["Model", *(f"{title}, ms" for title in TITLES.values()), "Ratio"], speed)
    print_table(["Model", *TITLES.values()], start)
    print_table(["Model", "Arithmetic", "Bandwidth", "Time"], use)
    args.chart.write_text(bar_chart("Speed, over the faster of ONNX Runtime and OpenVINO", ratios))


if __name__ == "__main__":
    main()
