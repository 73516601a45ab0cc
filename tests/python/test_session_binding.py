"""OrtValue and IOBinding. What takes `engine` runs on ONNX Runtime too."""

import numpy as np
import onnxruntime
import pytest

import lamina
from small_models import COUNTER, encode

TWO = encode("(float[n] x) => (float[n] y, float[n] z) { y = Neg(x)  z = Abs(x) }")


@pytest.fixture(params=[lamina, onnxruntime], ids=lambda engine: engine.__name__)
def engine(request):
    return request.param


def bound(engine, model=TWO):
    session = engine.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session, session.io_binding()


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i8", "u1", "?"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_values_are_described_alike(dtype, shape):
    def described(value):
        calls = "shape data_type element_type device_name has_value is_tensor tensor_size_in_bytes"
        return [getattr(value, name)() for name in calls.split()], value.numpy().dtype

    for make in (
        lambda kind: kind.ortvalue_from_numpy(np.ones(shape, dtype)),
        lambda kind: kind.ortvalue_from_shape_and_type(shape, np.dtype(dtype).type),
    ):
        assert described(make(lamina.OrtValue)) == described(make(onnxruntime.OrtValue))


def test_a_value_shares_its_array(engine):
    x = np.float32([1, 2])
    value = engine.OrtValue.ortvalue_from_numpy(x)
    value.update_inplace(np.float32([3, -4]))
    assert x.tolist() == np.from_dlpack(value).tolist() == np.asarray(value).tolist() == [3, -4]
    assert value.data_ptr() == x.ctypes.data
    session, _ = bound(engine)
    assert session.run(["y"], {"x": value})[0].tolist() == [-3, 4]
    assert [y.numpy().tolist() for y in session.run_with_ort_values(None, {"x": value})] == [[-3, 4], [3, 4]]


def test_bits_as_bfloat16(engine):
    session, _ = bound(engine, encode("(bfloat16[1] x) => (float[1] y) { y = Cast<to = 1>(x) }"))
    value = engine.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x4040]), 16)
    assert value.data_type() == "tensor(bfloat16)"
    assert session.run(None, {"x": value})[0].tolist() == [3]


def test_a_sequence_can_be_fed_again(engine):
    maker, _ = bound(engine, encode("(float[n] x) => (seq(float[]) s) { s = SequenceConstruct(x, x) }"))
    counter, _ = bound(engine, encode("(seq(float[]) s) => (int64 n) { n = SequenceLength(s) }"))
    (value,) = maker.run_with_ort_values(None, {"x": engine.OrtValue.ortvalue_from_numpy(np.float32([1]))})
    assert (value.data_type(), value.is_tensor_sequence()) == ("seq(tensor(float))", True)
    assert counter.run_with_ort_values(None, {"s": value})[0].numpy() == 2


@pytest.mark.parametrize("element_type", [np.float32, 1])
def test_bound_memory_is_used_at_each_call(engine, element_type):
    session, binding = bound(engine)
    x, y = np.zeros((2, 2), np.float32)
    binding.bind_input("x", "cpu", 0, element_type, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, element_type, y.shape, y.ctypes.data)
    for step in (1, 2):
        x[:] = step, -5
        session.run_with_iobinding(binding)
        assert y.tolist() == [-step, 5]
        assert [value.numpy().tolist() for value in binding.get_outputs()] == [[step, 5], [-step, 5]]
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data
    copy = binding.copy_outputs_to_cpu()[1]
    assert copy.tolist() == y.tolist() and not np.shares_memory(copy, y)


def test_a_state_may_be_both_input_and_output(engine):
    session, binding = bound(engine, encode("(float[n] x) => (float[n] y) { y = Add(x, x) }"))
    state = engine.OrtValue.ortvalue_from_numpy(np.float32([1, 2]))
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert state.numpy().tolist() == [8, 16]


@pytest.mark.parametrize(
    ("graph", "feeds", "expected"),
    [
        (COUNTER, {"trips": np.array(3), "x": np.zeros(4, np.float32)}, np.float32([3] * 4)),
        ("(float[n] x) => (int64[1, m] y) { y = NonZero(x) }", {"x": np.float32([0, 1])}, np.int64([[1]])),
        (
            "(float[n] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }",
            {"x": np.ones(2, "f")},
            np.float32(2),
        ),
        ("(float[n] x) => (float[n] y) { y = Neg(x) }", {"x": np.float32([])}, np.float32([])),
    ],
)
def test_odd_outputs_are_written_in_place(graph, feeds, expected):
    session, binding = bound(lamina, encode(graph))
    y = np.zeros(expected.shape, expected.dtype)
    for name, feed in feeds.items():
        binding.bind_cpu_input(name, feed)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data if y.size else 0)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y, expected, strict=True)


def test_mistakes():
    session, binding = bound(lamina)
    x, make = np.float32([1, 2]), lamina.OrtValue.ortvalue_from_numpy
    binding.bind_cpu_input("x", x)

    def run_into(array):
        binding.bind_ortvalue_output("y", make(array))
        session.run_with_iobinding(binding)

    for mistake, message in [
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
        (lambda: session.run_with_iobinding(bound(lamina)[1]), "this session's"),
        (lambda: binding.bind_output("w"), "no output named 'w'"),
        (lambda: binding.bind_output("y", "cpu", 0, None, [2], x.ctypes.data), "element_type"),
        (lambda: binding.bind_output("y", "cpu", 0, np.float32, None, x.ctypes.data), "shape"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [2], 0), "null"),
        (lambda: binding.bind_ortvalue_output("y", x), "OrtValue"),
        (lambda: run_into(np.zeros(3, np.float32)), "output 'y'"),
        (lambda: run_into(x[:1]), r"output 'y' must be a writable float32\[2\]"),
        (lambda: make(x).update_inplace(np.ones(2)), "float64"),
        (lambda: make(np.array(["text"])), "floats, integers or bools"),
    ]:
        with pytest.raises(lamina.InputError, match=message):
            mistake()
    for refused, message in [
        (lambda: make(x, "cuda", 0), "cuda"),
        (lambda: lamina.OrtValue.ortvalue_from_shape_and_type([2], np.float32, "cuda"), "cuda"),
        (lambda: binding.bind_output("y", "cuda"), "cuda"),
        (lambda: binding.bind_input("x", "cuda", 0, np.float32, [2], x.ctypes.data), "cuda"),
        (lambda: binding.bind_input("x", "cpu", 0, 22, [16], x.ctypes.data), "pack int4"),
    ]:
        with pytest.raises(lamina.UnsupportedError, match=message):
            refused()
