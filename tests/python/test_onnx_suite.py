"""ONNX's own cases. onnx_refusals.txt lists those that Lamina refuses; a case that runs must leave it."""

import re
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test import BackendTest

import lamina
import lamina.backend
from small_models import EXAMPLES, parse

SCRIPTS = EXAMPLES.parent / "scripts"
SUITE = runpy.run_path(str(SCRIPTS / "onnx_suite.py"))
CASES = SUITE["cases"]()
REFUSALS = set(re.findall(r"^test_\w+", (Path(__file__).parent / "onnx_refusals.txt").read_text(), re.M))


@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_case(case):
    if case.name in REFUSALS:
        with pytest.raises(lamina.UnsupportedError):
            SUITE["check"](case)
    else:
        SUITE["check"](case)


def test_the_refusals_name_cases_and_only_shrink():
    assert {case.name for case in CASES if case.kind in ("node", "simple")} >= REFUSALS
    assert len(REFUSALS) <= 65


def test_the_page_of_operators_is_current(command):
    script = runpy.run_path(str(SCRIPTS / "write_operators.py"))
    assert script["PAGE"].read_text() == script["text"](Path(command).parent)


@pytest.mark.filterwarnings("ignore")
def test_onnxs_own_runner_drives_the_backend():
    runner = BackendTest(lamina.backend).include("test_conv_with_strides_padding_cpu")
    result = runner.test_cases["OnnxBackendNodeModelTest"]("test_conv_with_strides_padding_cpu").run()
    assert (result.testsRun, result.wasSuccessful(), result.skipped) == (1, True, [])


def test_backend_takes_inputs_by_position_or_name():
    model = parse("(float[n] a, float[n] b) => (float[n] d, float[n] s) { d = Sub(a, b) s = Add(a, b) }")
    a, b = np.float32([5, 7]), np.float32([1, 2])
    prepared = lamina.backend.prepare(model, threads=1)
    for results in (
        prepared.run([a, b]),
        prepared.run({"b": b, "a": a}),
        lamina.backend.run_model(model, [a, b]),
    ):
        assert (results[0].tolist(), results["s"].tolist()) == ([4, 5], [6, 9])
    with pytest.raises(lamina.InputError, match=r"\['a', 'b'\], but 1 were given"):
        prepared.run(a)


def test_backend_runs_one_node_in_a_chosen_opset():
    x = np.float32([[[0, 0], [0, 0]]])
    node = onnx.helper.make_node("Softmax", ["x"], ["y"], axis=1)
    assert lamina.backend.run_node(node, [x])["y"].max() == 0.5
    assert lamina.backend.run_node(node, [x], opset_version=11)["y"].max() == 0.25


def test_backend_says_what_it_cannot_run():
    plain = parse("(float[n] x) => (float[n] y) { y = Relu(x) }")
    assert lamina.backend.is_compatible(plain)
    assert not lamina.backend.is_compatible(plain, "CUDA")
    assert not lamina.backend.is_compatible(parse("(float[n] x) => (float[n] y) { y = local.Magic(x) }"))
