"""InferenceSession beside ONNX Runtime's."""

import queue
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import lamina
from small_models import COUNTER, UNET, encode, parse

PAIR = """(float["batch size", ?, 3] x, int64[n] unused, float[3] bias)
    => (float["batch size", ?, 3] y, double[rows, ?, ?] z) { y = Add(x, bias)  z = Cast<to = 11>(x) }"""
FEEDS = {"x": np.ones((2, 4, 3), np.float32), "unused": np.int64([1])}


def pair():
    return parse(PAIR, bias=np.float32([1, 2, 3]))


def both(model, configure=lambda options: None):
    for engine in (lamina, onnxruntime):
        options = engine.SessionOptions()
        options.log_severity_level = 4
        configure(options)
        yield engine.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def described(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(arg.name, arg.type, arg.shape) for arg in args] for args in lists]


@pytest.mark.parametrize(
    "model",
    [
        pair().SerializeToString(),
        encode(COUNTER),
        encode('(float["a+b", "class", "_x"] x) => (float[] y) { y = Neg(x) }'),
        encode("(float[n, k] x) => (float[n, 2] y) { y = MatMul(x, w) }", w=np.eye(2, dtype=np.float32)),
        encode(
            "(float[n, m] x) => (float[?, ?] y, float[?] z) { y = Transpose(x)"
            "  z = ReduceMax<keepdims=0>(x, a) }",
            a=np.int64([0]),
        ),
        encode("(seq(float[n]) s) => (int64 n) { n = SequenceLength(s) }"),
        encode("(optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }"),
        *(
            encode(f"({t}[2] x) => ({t}[2] y) {{ y = Identity(x) }}")
            for t in ("float16", "bfloat16", "uint8", "float8e4m3fn")
        ),
    ],
    ids=lambda model: "",
)
def test_inputs_and_outputs_are_described_alike(model):
    ours, theirs = both(model)
    assert described(ours) == described(theirs)


def test_an_output_dim_that_is_an_inputs_has_its_name():
    assert lamina.InferenceSession(UNET).get_outputs()[0].shape == ["batch", 2, "height", "width"]


@pytest.mark.parametrize("names", [None, [], ["z"], ["z", "y"], ("y", "y")])
@pytest.mark.parametrize("more", [{}, {"bias": np.float32([7, 8, 9])}])
def test_results_come_in_the_order_asked(names, more):
    ours, theirs = (session.run(names, FEEDS | more) for session in both(pair().SerializeToString()))
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("is_filled", [False, True])
def test_metadata(is_filled):
    model = pair()
    if is_filled:
        model.producer_name, model.domain, model.doc_string, model.model_version = "p", "d", "about", 7
        model.graph.doc_string = "the graph"
        onnx.helper.set_model_props(model, {"character": "a\n字\n", "empty": ""})
    ours, theirs = (session.get_modelmeta() for session in both(model.SerializeToString()))
    assert vars(ours) == {name: getattr(theirs, name) for name in vars(ours)}


def test_free_dimension_overrides():
    def configure(options):
        options.add_free_dimension_override_by_name("batch size", 5)
        options.add_free_dimension_override_by_name("absent", 1)

    ours, theirs = both(pair().SerializeToString(), configure)
    assert described(ours) == described(theirs)
    with pytest.raises(lamina.InputError, match="== 5"):
        ours.run(None, FEEDS)


def test_dims_of_one_name_may_differ():
    model = encode("(float[n] a, float[n] b) => (float[m] y) { y = Concat<axis = 0>(a, b) }")
    for session in both(model):
        assert session.run(None, {"a": np.float32([1]), "b": np.float32([2, 3])})[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("graph", "feeds"),
    [
        ("(float[n] a, float[n] b) => (y) { y = Concat<axis = 0>(a, b) }", {"a": [1.0], "b": [2.0, 3.0]}),
        (
            "(float[n] a, float[n] b) => (y) { t = MatMul(a, w)  y = Concat<axis = 0>(t, b) }",
            {"a": np.float32([1, 2]), "b": np.float32([1, 2, 3])},
        ),
        ("(float a, float[n] b) => (y) { y = Mul(a, b) }", {"a": np.float32([2]), "b": np.float32([1, 2])}),
        ("(float a) => (y) { y = Neg(a) }", {"a": np.float32([[2]])}),
    ],
)
def test_feeds_may_depart_from_the_declared_shapes_as_in_onnx_runtime(graph, feeds):
    ours, theirs = both(encode(graph, w=np.eye(2, dtype=np.float32)))
    np.testing.assert_array_equal(ours.run(None, feeds)[0], theirs.run(None, feeds)[0], strict=True)


def test_small_habits_of_programs():
    options = lamina.SessionOptions(intra_op_num_threads=1)
    session = lamina.InferenceSession(pair().SerializeToString(), options, [["CPUExecutionProvider", {}]])
    options.intra_op_num_threads = 2
    assert session.get_session_options().intra_op_num_threads == 1
    assert len(session.run((arg.name for arg in session.get_outputs()), FEEDS)) == 2
    assert len(set(session.get_inputs())) == 2
    assert session.end_profiling() == ""
    lamina.preload_dlls(directory="")


def test_run_async():
    session, calls = lamina.InferenceSession(encode(COUNTER)), queue.Queue()
    options, x = lamina.RunOptions(), np.zeros(4, np.float32)
    session.run_async(None, {"trips": 2**62, "x": x}, lambda *call: calls.put(call), "endless", options)
    try:
        session.run_async(["y"], {"trips": 3, "x": x}, lambda *call: calls.put(call), "short")
        (y,), user_data, error = calls.get(timeout=60)
        assert (y.tolist(), user_data, error) == ([3] * 4, "short", "")
    finally:
        options.terminate = True
    assert calls.get(timeout=60) == ([], "endless", "the call was cancelled")


def test_an_error_in_a_callback_is_shown(monkeypatch):
    shown = queue.Queue()
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, traceback: shown.put(kind))
    lamina.InferenceSession(pair().SerializeToString()).run_async(None, FEEDS, lambda *call: 1 / 0, None)
    assert shown.get(timeout=60) is ZeroDivisionError


def test_other_providers_fall_back_to_the_cpu():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = lamina.InferenceSession(UNET, providers=[("CUDAExecutionProvider", {"device_id": 0})])
    session.set_providers(["CPUExecutionProvider"], [{"arena_extend_strategy": "kSameAsRequested"}])
    assert session.get_providers() == lamina.get_available_providers() == ["CPUExecutionProvider"]
    assert lamina.get_device() == "CPU"
    with pytest.raises(lamina.InputError, match="provider_options"):
        session.set_providers(["CPUExecutionProvider"], [{}, {}])


def test_settings_and_constants_are_those_of_onnx_runtime():
    for kind in ("SessionOptions", "RunOptions"):
        theirs = getattr(onnxruntime, kind)
        settings = {name for name in dir(theirs) if isinstance(getattr(theirs, name), property)}
        assert settings - {"training_mode"} <= set(dir(getattr(lamina, kind)()))
    for kind in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"):
        members = getattr(onnxruntime, kind).__members__
        assert {name: int(value) for name, value in members.items()} == getattr(lamina, kind).__members__
    with pytest.raises(AttributeError):
        lamina.SessionOptions().intra_op_threads = 1


def test_the_budget_applies():
    by_entry = lamina.SessionOptions()
    by_entry.add_session_config_entry("lamina.memory_budget", "64")
    by_entry.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert by_entry.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    for options in (by_entry, lamina.SessionOptions(memory_budget=64)):
        with pytest.raises(lamina.BudgetError):
            lamina.InferenceSession(UNET, options).run(None, {"image": np.zeros((1, 3, 16, 16), np.float32)})


@pytest.mark.parametrize(
    "ask",
    [
        lambda options: options.register_custom_ops_library("ops.so"),
        lambda options: options.add_initializer("w", None),
        lambda options: options.add_session_config_entry("session.set_denormal_as_zero", "1"),
        lambda options: setattr(options, "optimized_model_filepath", "out.onnx"),
        lambda options: setattr(options, "enable_profiling", True),
    ],
)
def test_what_cannot_be_honoured_is_refused(ask):
    options = lamina.SessionOptions()
    with pytest.raises(lamina.UnsupportedError):
        ask(options)
        lamina.InferenceSession(UNET, options)


def test_mistakes():
    with pytest.raises(lamina.InputError, match="no output named 'w'; its outputs are 'y', 'z'"):
        lamina.InferenceSession(pair().SerializeToString()).run(["w"], FEEDS)
    with pytest.raises(lamina.InputError, match="run_options"):
        lamina.InferenceSession(pair().SerializeToString()).run(None, FEEDS, 3)
    with pytest.raises(lamina.ModelError, match="Git LFS"):
        lamina.InferenceSession(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    with pytest.raises(lamina.InputError, match="onnxruntime"):
        lamina.InferenceSession(UNET, onnxruntime.SessionOptions())


def test_terminate_stops_a_call_from_another_thread():
    """The timer's thread can run only because the call has released the GIL."""
    session, options = lamina.InferenceSession(encode(COUNTER)), lamina.RunOptions()
    x = np.zeros(4, np.float32)
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(lamina.CancelledError):
        session.run(None, {"trips": 2**62, "x": x}, options)
    options.terminate = False
    assert session.run(None, {"trips": 3, "x": x}, options)[0].tolist() == [3] * 4


def test_no_other_package_is_imported():
    code = f"""import sys, lamina
lamina.InferenceSession({str(UNET)!r}).get_modelmeta()
assert not {{"onnx", "onnxruntime", "dask", "zarr"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_keyword_that_has_no_effect_is_pointed_out():
    with pytest.warns(UserWarning, match="'memory_budget' has no effect; set it on SessionOptions"):
        lamina.InferenceSession(UNET, memory_budget=1, disabled_optimizers=[])
