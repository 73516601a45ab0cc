"""Bad files and bad inputs get an error that names the cause."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import helper

import lamina
from small_models import UNET, encode, function, parse

X = np.ones((2, 3), np.float32)
ADD = "(float[n, 3] x) => (y) { y = Add(x, w) }"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def assert_mentions(error, *words):
    assert all(str(word) in str(error.value) for word in words), str(error.value)


def refused(model, *words, kind=lamina.ModelError):
    with pytest.raises(kind) as error:
        lamina.load(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model)
    assert_mentions(error, *words)


def test_missing_file_and_folder(tmp_path):
    refused(tmp_path / "absent.onnx", tmp_path / "absent.onnx", "No such file")
    refused(tmp_path, tmp_path, "folder")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "git lfs pull"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b"PK\x03\x04" + bytes(30), "PyTorch"),
        (pickle.dumps({"weight": 1}, protocol=2), "PyTorch"),
        (b"\x1c\0\0\0TFL3" + bytes(30), "TFLite"),
        (b"\x10" + bytes(7) + b'{"a": {"dtype"', "safetensors"),
        (b"just some words", "not an ONNX model"),
        (bytes(100), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_model(tmp_path, contents, cause):
    path = tmp_path / "m.onnx"
    path.write_bytes(contents)
    refused(path, path, cause)


def test_every_truncation():
    model = parse(ADD, w=X[0])
    del model.opset_import[1]
    encoded = model.SerializeToString()
    assert lamina.load(encoded).run({"x": X})["y"].sum() == 12
    for size in range(1, len(encoded)):
        refused(encoded[:size], "truncated")


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = Add(x, ghost)", ["Add 'y'", "'ghost'"]),
        ("t = Neg(x)", ["output 'y'"]),
        ("t = Add(x, y)  y = Neg(t)", ["cycle"]),
        ("y = Neg(x)  y = Abs(x)", ["'y'", "twice"]),
        ("y = If(x)", ["then_branch"]),
    ],
)
def test_broken_graphs(nodes, words):
    refused(encode(f"(float[2] x) => (y) {{ {nodes} }}"), *words)


def test_recursive_functions():
    functions = function("F (a) => (b) { b = local.G(a) }") + function("G (a) => (b) { b = local.F(a) }")
    refused(encode("(float[2] x) => (y) { y = local.F(x) }", functions=functions), "'F' calls itself")


@pytest.mark.parametrize(
    ("dims", "cause"),
    [([4], "needs 16 bytes"), ([2**40], "has 12"), ([-3], "negative"), ([2**62, 8], "too large")],
)
def test_a_weight_whose_shape_does_not_match_its_bytes(dims, cause):
    model = parse(ADD, w=X[0])
    model.graph.initializer[0].dims[:] = dims
    refused(model, "initializer 'w'", cause)


def with_external_weight(folder, location, offset=0):
    model = parse(ADD, w=X[0])
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, location, offset)
    weight.ClearField("raw_data")
    folder.mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def test_external_data_that_is_missing_or_short(tmp_path):
    path = with_external_weight(tmp_path, "w.bin", offset=4)
    refused(path, "'w.bin'", "No such file")
    refused(path.read_bytes(), "'w.bin'", "by its path")
    (tmp_path / "w.bin").write_bytes(bytes(15))
    refused(path, "'w.bin'", "truncated")
    (tmp_path / "w.bin").write_bytes(LFS_POINTER)
    refused(path, "'w.bin'", "git lfs pull")
    (tmp_path / "w.bin").write_bytes(b"<!doctype html><html>Not found</html>")
    refused(path, "'w.bin'", "HTML page")
    (tmp_path / "w.bin").write_bytes(b"<!\0\0" + np.float32([1, 2, 3]).tobytes())
    assert lamina.load(path).run({"x": X})["y"].tolist() == [[2, 3, 4]] * 2


def test_external_data_outside_the_folder(tmp_path):
    outside, folder = tmp_path / "w.bin", tmp_path / "model"
    outside.write_bytes(bytes(12))
    folder.mkdir()
    (folder / "link").symlink_to(outside)
    for location in ["../w.bin", "a/../../w.bin", str(outside), "link"]:
        refused(with_external_weight(folder, location), "outside the model's folder")


def test_a_hub_cache_allows_no_other_links(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "m.onnx").symlink_to(with_external_weight(blobs, "data/w.bin"))
    (tmp_path / "w.bin").write_bytes(bytes(12))
    (snapshot / "data").symlink_to(tmp_path)
    refused(snapshot / "m.onnx", "outside the model's folder")


def test_unsupported_operators_are_listed_at_once():
    model = encode("(float[2] x) => (y) { a = local.Foo(x)  b = Neg(a)  c = local.Bar(b)  y = Baz(c) }")
    refused(model, "local.Foo", "local.Bar", "Baz", kind=lamina.UnsupportedError)


def test_unsupported_dtypes_and_opsets():
    unsupported = {"kind": lamina.UnsupportedError}
    refused(encode("(string[2] x) => (y) { y = Identity(x) }"), "input 'x'", "string", **unsupported)
    refused(parse(ADD, w=np.ones(3, np.complex64)), "'w'", "complex64", **unsupported)
    refused(parse(ADD, opset=99, w=X[0]), "opset 99", **unsupported)
    training = "(float[2, 3] x) => (y) { y, a, b, c, d = BatchNormalization(x, w, w, w, w) }"
    refused(parse(training, opset=9, w=X[0]), "BatchNormalization-9", **unsupported)


def test_unsupported_dtypes_are_listed_with_the_operators():
    encoded = encode(
        """(string[2] words, float[2] x) => (a, b, c, d, y) {
            a = local.Foo(words)  b = Identity(w)  c = Constant<value_string = "s">()
            d = ai.onnx.ml.Binarizer(x)  y = Neg(x) }""",
        w=np.ones(3, np.complex64),
    )
    parts = ["string (input 'words')", "complex64 (initializer 'w')", "string (Constant 'c')", "local.Foo"]
    refused(encoded, *parts, "ai.onnx.ml.Binarizer", kind=lamina.UnsupportedError)
    assert lamina.load(encoded, outputs=["y"]).run({"x": [1, 2]})["y"].tolist() == [-1, -2]


def test_a_name_that_is_not_utf8_still_makes_a_message():
    model = parse("(float[2] x) => (y) {}")
    model.graph.node.append(helper.make_node("Neg", ["ghost"], ["y"]))
    refused(model.SerializeToString().replace(b"ghost", b"gh\xffst"), r"gh\xffst")


IMAGE = np.zeros((1, 3, 8, 8), np.float32)


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({}, ["image"]),
        ({"picture": IMAGE}, ["picture", "image"]),
        ({"image": IMAGE, "extra": IMAGE}, ["extra"]),
        ({"image": IMAGE.astype(np.float64)}, ["image", "float64", ".astype('float32')"]),
        ({"image": IMAGE[0]}, ["image", "3", "4"]),
        ({"image": IMAGE[:, :2]}, ["image", "2", "3"]),
        ({"image": IMAGE[:, :, :6]}, ["height", "6"]),
        ({"image": "cells.npy"}, ["image", "dtype"]),
        ({"image": None}, ["image", "object"]),
        ({"image": [[1], [2, 3]]}, ["image", "not an array"]),
        ({0: IMAGE}, ["string"]),
        ([IMAGE], ["dict", "image"]),
    ],
)
def test_bad_inputs_leave_the_model_usable(feeds, words):
    model = lamina.load(UNET)
    with pytest.raises(lamina.InputError) as error:
        model.run(feeds)
    assert_mentions(error, *words)
    assert model.run({"image": IMAGE})["logits"].shape == (1, 2, 8, 8)


@pytest.mark.parametrize(
    "region",
    [{"nothing": np.s_[:]}, {"logits": np.s_[::2]}, {"logits": np.s_[0]}, {"logits": np.s_[:, :, :, :, 0:1]}],
)
def test_bad_regions(region):
    with pytest.raises(lamina.InputError, match=next(iter(region))):
        lamina.load(UNET).run({"image": IMAGE}, region=region)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"dims": {"depth": 4}}, "depth"),
        ({"dims": {"height": -4}}, "height"),
        ({"dims": {"height": (8, 4)}}, "height"),
        ({"dims": {"height": "tall"}}, "height"),
        ({"input_shapes": {"picture": [1]}}, "picture"),
        ({"outputs": ["nothing"]}, "nothing"),
        ({"threads": -1}, "threads"),
    ],
)
def test_bad_options(options, word):
    with pytest.raises(lamina.InputError, match=word):
        lamina.load(UNET, **options)
