"""Time Lamina beside the fastest peer, in turns, at the "usual" size."""

import statistics
import time
from argparse import ArgumentParser, Namespace

from bench.engines import ENGINES, in_new_process, open_engine
from bench.scores import Result
from bench.suite import Arrays, Dims, Model

ROUNDS = 3
SECONDS_A_ROUND = 1.0
NEW_SHAPES = 16
STEPS = {"seq": 1, "past": 1, "total": 1, "width": 16, "samples": 320}  # how far a dim moves between calls


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--peers", nargs="+", choices=ENGINES[1:], default=ENGINES[1:])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--changing", action="store_true", help="give every timed call a new shape")
    parser.add_argument("--speed", type=float, default=0, help="ratio to the peer's speed to reach")


def changing_dims(usual: Dims) -> list[Dims]:
    """Sizes just above the usual one. A decoder grows its cache, not its chunk."""
    steps = {dim: step for dim, step in STEPS.items() if dim != "seq" or "past" not in usual}
    return [
        {dim: size + i * steps.get(dim, 0) for dim, size in usual.items()} for i in range(1, NEW_SHAPES + 1)
    ]


def seconds_a_call(engine: str, model: Model, threads: int, changing: bool) -> float:
    run = open_engine(engine, model.path, threads)

    def timed(feeds: Arrays) -> float:
        start = time.perf_counter()
        run(feeds)
        return time.perf_counter() - start

    usual = model.feeds(model.dims["usual"])
    calls = [model.feeds(dims) for dims in changing_dims(model.dims["usual"])] if changing else []
    for _ in range(3):
        run(usual)
    if changing:
        return statistics.mean(map(timed, calls))
    times: list[float] = []
    while len(times) < 5 or sum(times) < SECONDS_A_ROUND:
        times.append(timed(usual))
    return statistics.median(times)


def score(model: Model, args: Namespace) -> Result:
    if args.changing and not STEPS.keys() & model.dims["usual"].keys():
        return Result(True, "not timed: only its batch can change")
    rounds: dict[str, list[float]] = {engine: [] for engine in ["lamina", *args.peers]}
    for _ in range(ROUNDS):
        for engine, times in rounds.items():
            times.append(in_new_process(seconds_a_call, engine, model, args.threads, args.changing))
    seconds = {engine: statistics.median(times) for engine, times in rounds.items()}
    speed = min(seconds[peer] for peer in args.peers) / seconds["lamina"]
    cells = "  ".join(f"{engine} {median * 1e3:8.2f} ms" for engine, median in seconds.items())
    return Result(speed >= args.speed, f"{cells}  {speed:.2f}x", speed)
