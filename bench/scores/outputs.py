"""Compare outputs with ONNX Runtime's: one load, every size but "large", each size twice."""

from argparse import Namespace

from bench.engines import TOLERANCE, error, in_new_process, open_engine
from bench.scores import Result
from bench.suite import Model


def worst_error(model: Model) -> float:
    run, reference = open_engine("lamina", model.path), open_engine("onnxruntime", model.path)
    calls = [model.feeds(dims) for dims in model.quick_dims] * 2
    results = [run(feeds) for feeds in calls]  # a later call must not overwrite an earlier result
    return max(error(got, reference(feeds)) for got, feeds in zip(results, calls, strict=True))


def score(model: Model, args: Namespace) -> Result:
    worst = in_new_process(worst_error, model)
    return Result(worst <= TOLERANCE, f"error {worst:.1e}")
