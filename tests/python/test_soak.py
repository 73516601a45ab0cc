"""The soak and the scaling benchmark run, and tell good figures from bad."""

import runpy
from pathlib import Path

import numpy as np

import lamina
from small_models import encode

BENCH = Path(__file__).parents[2] / "bench"
SOAK = runpy.run_path(str(BENCH / "soak.py"))
SCALING = runpy.run_path(str(BENCH / "scaling.py"))


def test_a_short_soak_has_no_failures():
    counts, samples = SOAK["soak"](seconds=2, callers=4, seed=1)
    assert "right" in counts and set(counts) <= {"right", "refused", "stopped"}
    assert min(samples) > 0


def test_the_soak_notices_a_wrong_result_and_a_leak():
    model = lamina.load(encode("(float[1] x) => (y) { y = Neg(x) }"))
    outcomes = [SOAK["outcome"](model, {"x": [1]}, np.array([y])) for y in (-1, -1.01)]
    assert outcomes == ["right", "wrong"]
    assert SOAK["is_flat"]([50] * 10 + [100] * 90)
    assert not SOAK["is_flat"](list(np.linspace(100, 110, 100)))


def test_scaling_measures_each_kind_of_growth():
    rows = list(SCALING["comparisons"]([SCALING["UNET"]], side=16, nodes=10))
    assert [round(work) for _, work, _, _ in rows] == [10] * 6
    assert all(large["run ms"] > 0 for _, _, _, large in rows)
    usual = dict.fromkeys(SCALING["FLOORS"], 5)
    assert SCALING["growths"](usual, usual | {"plan ms": 500})["plan ms"] == 100
