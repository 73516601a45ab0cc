"""lamina.ops: one operator at a time."""

import runpy

import numpy as np
import pytest

import lamina
from lamina import ops
from small_models import EXAMPLES

X = np.arange(-5, 7, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: ops.Add(X, X[0]), X + X[0]),
        (lambda: ops.Add(X[::-1, ::2], 1), X[::-1, ::2] + 1),
        (lambda: ops.Sub(0.5, X.astype(np.float64)), 0.5 - X.astype(np.float64)),
        (lambda: ops.Mul(X, [1, 2, 3, 4]), X * np.float32([1, 2, 3, 4])),
        (lambda: ops.Pow(X, 2), X**2),
        (lambda: ops.Pow(abs(X), 0.5), np.sqrt(abs(X))),
        (lambda: ops.Clip(X, None, 2), np.minimum(X, 2)),
        (lambda: ops.Where(X > 0, X, 0), np.maximum(X, 0)),
        (lambda: ops.Gather(X, 1, axis=1), X[:, 1]),
        (lambda: ops.Reshape(X, [2, -1]), X.reshape(2, 6)),
        (lambda: ops.Reshape(X, np.array([4, 3])), X.reshape(4, 3)),
        (lambda: ops.Transpose(X, perm=(1, 0)), X.T),
        (lambda: ops.Concat([X, X[:1]], axis=0), np.concatenate([X, X[:1]])),
        (lambda: ops.Concat(X, X, axis=np.int64(1)), np.concatenate([X, X], 1)),
        (lambda: ops.ConcatFromSequence([X, X], axis=0, new_axis=1), np.stack([X, X])),
        (lambda: ops.Gemm(X, X, alpha=2, transB=True), 2 * X @ X.T),
        (lambda: ops.LeakyRelu(X, alpha=np.float32(0.5)), np.where(X > 0, X, X / 2)),
        (lambda: ops.Einsum(X, equation="ij->j"), X.sum(0)),
        (lambda: ops.Resize(X, None, [1, 2]), X.repeat(2, 1)),
        (lambda: ops.Range(1, 2, 0.25), np.arange(1, 2, 0.25)),
        (lambda: ops.ConstantOfShape([2], value=np.int32([7])), np.int32([7, 7])),
        (lambda: ops.NonZero(X), np.array(np.nonzero(X))),
        (lambda: ops.Relu(X[:0]), X[:0]),
        (lambda: ops.TopK(X, [1])[1], np.full((3, 1), 3)),
        (lambda: ops.Split(X, [1, 3], axis=1)[1], X[:, 1:]),
        (lambda: ops.Split(X, num_outputs=3)[2], X[2:]),
        (lambda: ops.MaxPool(X[None], kernel_shape=[4], outputs=2)[1], np.array([[[3], [7], [11]]])),
        (lambda: ops.call("Neg", X, rank=1, world_size=3), -X[1:2]),
        (lambda: ops.ToFormat(X[None, None], format="NHWC"), X[None, :, :, None]),
    ],
)
def test_results(call, expected):
    for _ in range(2):
        np.testing.assert_allclose(call(), expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ops.Frobnicate(X), lamina.UnsupportedError, "no operator named 'Frobnicate'"),
        (lambda: ops.add, AttributeError, "such as 'Add'"),
        (lambda: ops.Softmax(X, axes=0), lamina.InputError, "no attribute 'axes'; it has axis"),
        (lambda: ops.Softmax(X, axis="last"), lamina.InputError, "axis"),
        (lambda: ops.Add(X, X.T), lamina.InputError, "Add"),
        (lambda: ops.Add(X.astype(np.int32), 0.5), lamina.InputError, "must be int32"),
        (lambda: ops.Add(X, 2**70), lamina.InputError, "out of range"),
        (lambda: ops.Less(np.uint8([1, 200]), 300), lamina.InputError, "300 in input 1 .* for uint8"),
        (lambda: ops.Add(np.uint8([1, 2]), [0, -1]), lamina.InputError, "-1 in input 1 .* for uint8"),
        (lambda: ops.Equal(X > 0, 2), lamina.InputError, "out of range for bool"),
        (lambda: ops.Gather(X, 3), lamina.InputError, "3"),
        (lambda: ops.Neg(X, outputs=2), lamina.InputError, "outputs"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_only_values_that_decide_a_shape_make_new_launches():
    context = ops.Context(threads=1)
    for fill in (1.0, 2.0, 3.0):
        assert context.Pad(X, np.array([0, 0, 0, 1]), fill)[0, -1] == fill
    assert context.cache_info()["misses"] == 1
    assert context.Pad(X, np.array([0, 0, 0, 2]), 1.0).shape == (3, 6)
    assert (context.cache_info()["hits"], context.cache_info()["misses"]) == (2, 2)


def test_a_cached_launch_checks_the_range_of_each_scalar():
    context = ops.Context(threads=1)
    assert context.Add(np.int32([-1]), 2**31 - 1).tolist() == [2**31 - 2]
    with pytest.raises(lamina.InputError, match="out of range for int32"):
        context.Add(np.int32([-1]), 2**31)
    assert context.cache_info()["hits"] == 1


def test_schemas_are_those_of_the_onnx_package():
    script = runpy.run_path(str(EXAMPLES.parent / "scripts" / "write_schemas.py"))
    assert script["ROWS"].read_text() == script["text"]()
