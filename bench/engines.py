"""Lamina and its peers behind one interface, and the comparison of their results."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bench.suite import Arrays

Runner = Callable[[Arrays], Arrays]
T = TypeVar("T")

ENGINES = ("lamina", "onnxruntime", "openvino")
TOLERANCE = 1e-4  # the largest error, as a share of the reference's largest magnitude


def open_engine(engine: str, path: Path, threads: int = 2, budget: int | None = None) -> Runner:
    """Each peer runs in float32 with its default optimisations. Only Lamina takes a budget."""
    if engine == "lamina":
        import lamina

        return lamina.load(path, threads=threads, memory_budget=budget).run
    if engine == "onnxruntime":
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))
    import openvino

    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(str(path), "CPU", config)
    return lambda feeds: {port.any_name: array for port, array in compiled(feeds).items()}


def error(actual: Arrays, expected: Arrays) -> float:
    """The worst output's error relative to its scale. Infinite for NaN or a wrong shape, dtype or integer."""
    worst = 0.0
    for name, want in expected.items():
        got = actual.get(name)
        if got is None or got.shape != want.shape or got.dtype != want.dtype:
            return np.inf
        if want.dtype.kind != "f":
            worst = max(worst, 0.0 if np.array_equal(got, want) else np.inf)
        elif want.size:
            gap = float(np.abs(got - want).max()) / max(float(np.abs(want).max()), 1e-30)
            worst = max(worst, np.inf if np.isnan(gap) else gap)
    return worst


def in_new_process(function: Callable[..., T], *args: Any) -> T:
    """Keeps one engine's threads, heap and crashes away from the next measurement."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()
