"""Inputs as users have them: archives, ONNX tensors, lists and numbers."""

import io
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import lamina
from small_models import encode

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = 10 * A
SUB = encode("(float[n, 3] a, float[n, 3] b) => (y) { y = Sub(a, b) }")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns the output y, or the message."""
    monkeypatch.chdir(tmp_path)

    def run(*inputs, model=SUB, status=0):
        (tmp_path / "m.onnx").write_bytes(model)
        done = cli("run", "m.onnx", "-o", "out", *(f"--input={each}" for each in inputs), status=status)
        return done.stderr if status else np.load("out/y.npy")

    return run


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz(run, monkeypatch, save, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    a = np.random.default_rng(0).random((50_000, 3), np.float32)
    save("both.npz", b=np.asfortranarray(2 * a), a=a.astype(">f4"))
    save("one.npz", 3 * a)
    np.testing.assert_array_equal(run("both.npz"), -a)
    np.testing.assert_array_equal(run("a=one.npz", "b=both.npz"), 3 * a - 2 * a)
    np.testing.assert_array_equal(
        run("one.npz", model=encode("(float[n, 3] x) => (y) { y = Neg(x) }")), -3 * a
    )
    np.testing.assert_array_equal(lamina.load(SUB).run(np.load("both.npz"))["y"], -a)


def test_npz_with_the_wrong_arrays(run):
    np.savez("x.npz", a=A, c=B)
    assert "no input named 'c'" in run("x.npz", status=1)
    assert "no array named 'b'; its arrays are 'a', 'c'" in run("b=x.npz", status=1)
    assert "'a' twice" in run("a=x.npz", "x.npz", status=2)
    np.savez("x.npz", a=A, b=np.array(["text"]))
    assert "x.npz: 'b.npy': its dtype '<U4'" in run("x.npz", status=1)
    np.savez("x.npz")
    assert "holds no arrays" in run("x.npz", status=1)
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", b"")
    assert "compression method 12" in run("x.npz", status=1)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damaged_npz(run, tmp_path, save):
    file = io.BytesIO()
    save(file, a=A, b=B)
    whole = file.getvalue()
    for contents in [whole[:4], whole[:-1], whole[:90] + b"\xff" + whole[91:], whole[:90] + whole[91:]]:
        (tmp_path / "x.npz").write_bytes(contents)
        assert "damaged" in run("x.npz", status=1)


def test_onnx_tensors(run, tmp_path):
    onnx.save_tensor(numpy_helper.from_array(A, "a"), "raw.pb")
    onnx.save_tensor(onnx.helper.make_tensor("", onnx.TensorProto.FLOAT, B.shape, B.ravel()), "typed.pb")
    np.testing.assert_array_equal(run("raw.pb", "b=typed.pb"), A - B)
    np.testing.assert_array_equal(run("b=raw.pb", "a=typed.pb"), B - A)
    assert "expected NAME=FILE" in run("typed.pb", status=2)
    feeds = {"a": onnx.load_tensor("raw.pb"), "b": onnx.load_tensor("typed.pb")}
    np.testing.assert_array_equal(lamina.load(SUB).run(feeds)["y"], A - B)

    onnx.save_tensor(numpy_helper.from_array(np.array(["text"]), "a"), "words.pb")
    assert "words.pb: the dtype string" in run("words.pb", status=1)
    (tmp_path / "cut.pb").write_bytes((tmp_path / "raw.pb").read_bytes()[:-1])
    assert "a whole ONNX tensor" in run("cut.pb", status=1)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "int4"])
def test_the_command_and_the_types_that_npy_lacks(run, cli, name):
    array = A.astype(getattr(ml_dtypes, name))
    declared = f"({name.replace('_', '')}[2, 3] x)"
    widening = encode(declared + " => (y) { y = Cast<to = 1>(x) }")
    onnx.save_tensor(numpy_helper.from_array(array), "x.pb")
    np.testing.assert_array_equal(run("x.pb", model=widening), A)
    np.save("x.npy", array)
    assert "as an ONNX .pb tensor" in run("x.npy", model=widening, status=1)
    assert f"has no dtype {name}" in run(
        "x.pb", model=encode(declared + " => (y) { y = Identity(x) }"), status=1
    )
    assert f"y: {name} [2, 3]" in cli("run", "m.onnx", "--random").stdout


def through(dtype, value):
    return lamina.load(encode(f"({dtype}[] x) => (y) {{ y = Identity(x) }}")).run({"x": value})["y"]


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("float", [[0.1, 2], [np.inf, np.nan]], np.float32([[0.1, 2], [np.inf, np.nan]])),
        ("float", 3, np.float32(3)),
        ("float16", (0.5,), np.float16([0.5])),
        ("bfloat16", 0.5, ml_dtypes.bfloat16(0.5)),
        ("int32", range(3), np.int32([0, 1, 2])),
        ("int64", [], np.int64([])),
        ("int64", [2**63 - 1], np.int64([2**63 - 1])),
        ("int64", np.int64(7), np.int64(7)),
        ("uint8", [2.0], np.uint8([2])),
        ("bool", True, np.True_),
        ("bool", [0, 1], np.bool_([False, True])),
    ],
)
def test_lists_and_numbers_get_the_inputs_dtype(dtype, value, expected):
    np.testing.assert_array_equal(through(dtype, value), expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int64", 0.5), ("int64", 2**63), ("uint8", -1), ("int32", 2**31), ("bool", 2), ("float16", 70000.0)],
)
def test_numbers_that_the_dtype_cannot_hold(dtype, value):
    with pytest.raises(lamina.InputError, match=f"input 'x' takes {dtype}, which cannot hold {value}"):
        through(dtype, [value])
