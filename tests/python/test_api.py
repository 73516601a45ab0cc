"""The Python package."""

import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import lamina
from operator_checks import onnxruntime_session
from small_models import UNET, encode, parse


def image(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


@pytest.fixture(scope="module")
def unet():
    return lamina.load(UNET)


def identity(dtype):
    model = parse("() => (y) { y = Identity(x) }")
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", code, ["n", "m"]))
    return lamina.load(model.SerializeToString())


def test_one_load_runs_at_any_size(unet):
    session = onnxruntime_session(onnx.load(UNET))
    for shape in [(1, 3, 4, 4), (2, 3, 32, 20), (1, 3, 68, 100)]:
        feeds = {"image": image(*shape)}
        np.testing.assert_allclose(unet.run(feeds)["logits"], session.run(None, feeds)[0], atol=1e-4)


@pytest.mark.parametrize("source", [UNET, str(UNET), UNET.read_bytes()], ids=["path", "str", "bytes"])
def test_sources_and_descriptions(source):
    model = lamina.load(source, memory_budget=None)
    assert model.inputs == [lamina.TensorInfo("image", "float32", ["batch", 3, "height", "width"])]
    assert model.outputs == [lamina.TensorInfo("logits", "float32", ["batch", 2, "height", "width"])]
    assert "image: float32[batch, 3, height, width]" in repr(model)


def test_options():
    model = lamina.load(
        UNET,
        dims={"side": (8, 16)},
        input_shapes={"image": [1, 3, "side", 12]},
        outputs=["pool2", "encoder1"],
    )
    shapes = {name: array.shape for name, array in model.run({"image": image(1, 3, 16, 12)}).items()}
    assert list(shapes.items()) == [("pool2", (1, 16, 4, 3)), ("encoder1", (1, 8, 16, 12))]
    with pytest.raises(lamina.InputError, match="16"):
        model.run({"image": image(1, 3, 20, 12)})


def test_infer_shapes():
    document = lamina.infer_shapes(UNET, dims={"batch": 2})
    assert document["values"]["pool1"] == {"dtype": "float32", "shape": [2, 8, "height//2", "width//2"]}
    valid = [
        all(eval(rule, {"height": size, "width": 8}) for rule in document["rules"]) for size in range(4, 9)
    ]
    assert valid == [True, False, False, False, True]


@pytest.mark.parametrize(
    "region", [np.s_[:, :, 8:24, -5:], np.s_[..., 3:4], np.s_[1:, ...], np.s_[:1], np.s_[:, :, 60:999], ...]
)
def test_regions_are_numpy_slices(unet, region):
    feeds = {"image": image(2, 3, 64, 48)}
    part = unet.run(feeds, region={"logits": region})["logits"]
    np.testing.assert_allclose(part, unet.run(feeds)["logits"][region], atol=1e-4, strict=True)


def test_input_regions():
    graph = "(float[n, 1, size] x) => (y) { y = Conv<pads = [1, 1]>(x, w) }"
    model = lamina.load(encode(graph, w=np.ones((1, 1, 3), np.float32)))
    needed = model.input_regions({"y": np.s_[1:2, :, 10:20]}, {"n": 4, "size": 100})
    assert needed == {"x": np.s_[1:2, 0:1, 9:21]}


def test_plans_are_cached_by_shape():
    model = lamina.load(UNET)
    for height in (4, 8, 4, 4):
        model.run({"image": image(1, 3, height, 4)})
    info = model.cache_info()
    assert (info["hits"], info["misses"], info["entries"]) == (2, 2, 2)
    assert info["bytes"] > 0


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefd", ml_dtypes.bfloat16])
def test_arrays_as_users_have_them(dtype):
    plain = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    misaligned = np.frombuffer(b"\0" + plain.tobytes(), dtype, offset=1).reshape(3, 4)
    in_records = np.zeros((3, 4), [("x", dtype), ("gap", "u1")])["x"]
    in_records[:] = plain
    arrays = [
        plain,
        plain.T,
        plain[::-1, ::2],
        np.broadcast_to(plain[0], (2, 4)),
        plain[:0],
        misaligned,
        in_records,
    ]
    if isinstance(dtype, str):
        arrays.append(plain.astype(plain.dtype.newbyteorder(">")))
    model = identity(dtype)
    for array in arrays:
        np.testing.assert_array_equal(model.run({"x": array})["y"], array.astype(dtype), strict=True)


def test_lists_are_arrays_too():
    assert identity(np.int64).run({"x": [[1, 2]]})["y"].tolist() == [[1, 2]]


def test_results_belong_to_the_caller():
    model = lamina.load(encode("(float[2] x) => (x, w, y) { y = Neg(x) }", w=np.float32([5, 6])))
    x = np.float32([1, 2])
    references = sys.getrefcount(x)
    for array in model.run({"x": x}).values():
        array[:] = 0
    results = model.run({"x": x})
    model.run({"x": x * 3})
    assert sys.getrefcount(x) == references
    del model
    gc.collect()
    assert [array.tolist() for array in results.values()] == [[1, 2], [5, 6], [-1, -2]]


def test_several_threads_share_a_model(unet):
    images = [image(1, 3, 4 * size, 32) for size in range(1, 9)]
    expected = [unet.run({"image": each})["logits"] for each in images]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: unet.run({"image": each})["logits"], images * 4))
    for actual, wanted in zip(results, expected * 4, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-4)


def test_errors_cross_process_boundaries():
    error = pickle.loads(pickle.dumps(lamina.BudgetError("too small", 4096)))
    assert (type(error), str(error), error.minimum_bytes) == (lamina.BudgetError, "too small", 4096)
