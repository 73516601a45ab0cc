"""Measure one "large" call as Linux sees it, beside ONNX Runtime.

Working memory is the rise in peak resident memory over the call, less the outputs and the pages of mapped
weights. Speed is the better of that call and a second one.
"""

import time
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

from bench.engines import TOLERANCE, error, in_new_process, open_engine
from bench.scores import Result
from bench.suite import Arrays, Model

MIB = 1 << 20
SLACK_MIB = 16  # thread stacks and page rounding


@dataclass
class Usage:
    working_mib: float
    process_mib: float
    seconds: float
    outputs: Arrays


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--budget", type=int, metavar="MIB", help=f"must hold, to within {SLACK_MIB} MiB")
    parser.add_argument("--speed", type=float, default=0, help="ratio to the peer's speed to reach")


def status_mib(field: str) -> float:
    rows = dict(row.split(":", 1) for row in Path("/proc/self/status").read_text().splitlines())
    return int(rows[field].split()[0]) / 1024


def measure(engine: str, model: Model, budget: int | None) -> Usage:
    run = open_engine(engine, model.path, budget=budget)
    run(model.feeds(model.dims["small"]))
    feeds = model.feeds(model.dims["large"])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = status_mib("VmRSS") - status_mib("RssFile"), time.perf_counter()
    outputs = run(feeds)
    seconds, peak = time.perf_counter() - start, status_mib("VmHWM")
    working = peak - status_mib("RssFile") - before - sum(out.nbytes for out in outputs.values()) / MIB
    start = time.perf_counter()
    run(feeds)
    return Usage(max(working, 0), peak, min(seconds, time.perf_counter() - start), outputs)


def score(model: Model, args: Namespace) -> Result:
    ours = in_new_process(measure, "lamina", model, args.budget and args.budget * MIB)
    peer = in_new_process(measure, "onnxruntime", model, None)
    speed, worst = peer.seconds / ours.seconds, error(ours.outputs, peer.outputs)
    fits = not args.budget or ours.working_mib <= args.budget + SLACK_MIB
    text = (
        f"working {ours.working_mib:.0f} MiB (peer {peer.working_mib:.0f}), "
        f"process {ours.process_mib:.0f} MiB (peer {peer.process_mib:.0f}), "
        f"speed {speed:.2f}x, error {worst:.1e}"
    )
    return Result(fits and worst <= TOLERANCE and speed >= args.speed, text, speed)
