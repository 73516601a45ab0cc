"""The package among other Python code: foreign arrays, the GIL, pickles and docstrings."""

import array
import inspect
import mmap
import os
import pickle
import shutil
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import lamina
import lamina.backend
from small_models import UNET, encode, parse

NEGATE = "(float[n] x) => (float[n] y) { y = Neg(x) }"


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def mapped():
    return memoryview(mmap.mmap(-1, 32)).cast("f")


def torch_tensor(**options):
    return pytest.importorskip("torch").zeros(8, **options)


@pytest.mark.parametrize(
    ("make", "view"),
    [
        (lambda: array.array("f", [0] * 8), np.asarray),
        (lambda: memoryview(bytearray(64)).cast("f")[::2], np.asarray),
        (mapped, np.asarray),
        (lambda: OnlyDLPack(np.zeros(8, np.float32)), lambda x: x.__dlpack__.__self__),
        (lambda: OnlyDLPack(np.zeros(16, np.float32)[::-2]), lambda x: x.__dlpack__.__self__),
        (torch_tensor, lambda x: x.numpy()),
        (lambda: torch_tensor(requires_grad=True), lambda x: x.detach().numpy()),
    ],
)
def test_foreign_arrays_are_read_in_place(make, view):
    model, x = lamina.load(encode(NEGATE)), make()
    view(x)[:] = range(8)
    assert model.run({"x": x})["y"].tolist() == [-i for i in range(8)]
    # Only the array's own memory, and no copy of it, overlaps this output.
    with pytest.raises(lamina.InputError, match="overlap"):
        model.run({"x": x}, out={"y": view(x)})


def test_an_mmap_is_an_array_of_bytes():
    model = lamina.load(encode("(uint8[n] x) => (uint8[n] y) { y = Add(x, x) }"))
    memory = mmap.mmap(-1, 3)
    memory[:] = b"\1\2\3"
    assert model.run({"x": memory})["y"].tolist() == [2, 4, 6]
    with pytest.raises(lamina.InputError, match="overlap"):
        model.run({"x": memory}, out={"y": np.frombuffer(memory, np.uint8)})


def test_bfloat16_in_a_foreign_byte_order():
    model = lamina.load(encode("(bfloat16[n] x) => (bfloat16[n] y) { y = Identity(x) }"))
    native = np.arange(6).astype(ml_dtypes.bfloat16)
    swapped = native.view(np.uint16).byteswap().view(native.dtype.newbyteorder())
    assert model.run({"x": swapped})["y"].tolist() == list(range(6))
    with pytest.raises(lamina.InputError, match="byte order"):
        model.run({"x": native}, out={"y": swapped})


def test_torchs_bfloat16():
    torch = pytest.importorskip("torch")
    model = lamina.load(encode("(bfloat16[2, 3] x) => (float[2, 3] y) { y = Cast<to = 1>(x) }"))
    x = torch.arange(6, dtype=torch.bfloat16).reshape(3, 2).T
    assert model.run({"x": x})["y"].tolist() == x.tolist()


@pytest.mark.parametrize("step", ["load", "run"])
def test_the_gil_is_released(step):
    data, feeds = UNET.read_bytes(), {"image": np.zeros((1, 3, 64, 64), np.float32)}
    model = lamina.load(data, threads=1)
    call = {"load": lambda: lamina.load(data), "run": lambda: model.run(feeds)}[step]
    call()
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread now runs only when this one lets go.
    try:
        other.start()
        go.set()
        assert any(call() and ran for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_model_pickles_with_its_options(as_bytes, tmp_path, monkeypatch):
    monkeypatch.chdir(UNET.parent)
    model = lamina.load(
        UNET.read_bytes() if as_bytes else UNET.name,
        threads=1,
        memory_budget="1MiB",
        deterministic=True,
        input_shapes={"image": [1, 3, "h", "w"]},
        dims={"h": (16, 64), "w": 32},
    )
    monkeypatch.chdir(tmp_path)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.inputs == model.inputs
    assert copy.plan({"h": 64}) == model.plan({"h": 64})
    feeds = {"image": np.random.default_rng(0).random((1, 3, 32, 32), np.float32)}
    np.testing.assert_array_equal(copy.run(feeds)["logits"], model.run(feeds)["logits"])
    with pytest.raises(lamina.InputError, match="h <= 64"):
        copy.plan({"h": 128})


@pytest.mark.parametrize("name", ["from_file.pickle", "from_bytes.pickle"])
def test_a_pickle_of_the_first_release_opens(name, tmp_path):
    """These files are never made again. They are in protocol 0, where a path is plain text."""
    folder = shutil.copytree(Path(__file__).with_name("stored") / "0.1", tmp_path / "stored")
    pickled = (folder / name).read_bytes().replace(b"FOLDER", bytes(folder))
    model = pickle.loads(pickled)
    assert model.inputs == [("x", "float32", ["rows", 4])]
    assert model.run({"x": np.ones((2, 4), np.float32)})["sum"].tolist() == [[2, 3, 4, 5]] * 2
    with pytest.raises(lamina.InputError, match="rows <= 8"):
        model.run({"x": np.ones((9, 4), np.float32)})
    if name == "from_file.pickle":
        (folder / "weights").write_bytes(bytes(16))
        with pytest.raises(lamina.ModelError, match="have changed"):
            pickle.loads(pickled)


def save_offset(folder, value, is_external):
    shutil.rmtree(folder)
    folder.mkdir()
    model = parse("(float[512] x) => (float[512] y) { y = Add(x, w) }", w=np.full(512, value, np.float32))
    onnx.save(model, folder / "m.onnx", save_as_external_data=is_external, location="weights")
    for file in folder.iterdir():
        os.utime(file, (value, value))  # Two saves may fall in one tick of the clock.
    return lamina.load(folder / "m.onnx")


@pytest.mark.parametrize("is_external", [False, True])
def test_changed_weights_are_noticed(is_external, tmp_path):
    pickled = pickle.dumps(save_offset(tmp_path, 1, is_external))
    save_offset(tmp_path, 1, is_external)
    assert pickle.loads(pickled).run({"x": np.zeros(512, np.float32)})["y"][0] == 1
    save_offset(tmp_path, 2, is_external)
    with pytest.raises(lamina.ModelError, match=r"m\.onnx: the model or its weights have changed"):
        pickle.loads(pickled)


def test_a_model_that_was_saved_again_does_not_pickle_as_the_new_one(tmp_path):
    old, new = (save_offset(tmp_path, value, is_external=True) for value in (1, 2))
    with pytest.raises(lamina.ModelError, match="replaced"):
        pickle.dumps(old)
    assert pickle.loads(pickle.dumps(new)).run({"x": np.zeros(512, np.float32)})["y"][0] == 2


def save_overridable(folder, value):
    weights = {name: np.full(512, value, np.float32) for name in "vw"}
    model = parse("(float[512] x, float[512] v) => (float[512] y) { y = Sum(x, v, w) }", **weights)
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="weights")


def test_a_later_compilation_reads_the_same_weights_or_fails(tmp_path, monkeypatch):
    zeros = np.zeros(512, np.float32)
    for name, value in (("first", 1), ("second", 2)):
        (tmp_path / name).mkdir()
        save_overridable(tmp_path / name, value)
    monkeypatch.chdir(tmp_path / "first")
    moved, replaced = lamina.load("m.onnx"), lamina.load("m.onnx")
    monkeypatch.chdir(tmp_path / "second")
    assert moved.run({"x": zeros, "v": zeros})["y"][0] == 1

    (tmp_path / "second" / "weights").replace(tmp_path / "first" / "weights")
    assert replaced.run({"x": zeros})["y"][0] == 2
    with pytest.raises(lamina.ModelError, match="'weights' has been replaced"):
        replaced.run({"x": zeros, "v": zeros})
    with pytest.raises(lamina.ModelError, match="'weights' has been replaced"):
        pickle.dumps(replaced)


def test_a_mapped_model_that_was_overwritten_does_not_pickle(tmp_path):
    path = tmp_path / "m.onnx"
    first, second = (encode("(float x) => (y) { y = Add(x, w) }", w=np.full(2**20, n, "f")) for n in (1, 2))
    path.write_bytes(first)
    os.utime(path, (1, 1))
    model = lamina.load(path)
    path.write_bytes(second)
    with pytest.raises(lamina.ModelError, match="overwritten"):
        pickle.dumps(model)


def test_a_negation_that_is_left_for_later_is_applied():
    class Negated(OnlyDLPack):
        """As a tensor of PyTorch can be."""

        def is_neg(self):
            return True

        def resolve_neg(self):
            return -np.from_dlpack(self)

    assert lamina.load(encode(NEGATE)).run({"x": Negated(np.float32([1, 2]))})["y"].tolist() == [1, 2]


def test_a_parsed_model_is_refused_with_advice():
    with pytest.raises(TypeError, match="SerializeToString"):
        lamina.load(parse(NEGATE))


def test_names_stay_text_in_a_models_repr():
    model = parse(NEGATE)
    model.graph.output[0].name = model.graph.node[0].output[0] = "y\x1b[2J\n"
    assert r"y\x1b[2J\n" in repr(lamina.load(model.SerializeToString()))


def test_nothing_private_has_a_public_name():
    modules = [lamina.backend, pytest.importorskip("lamina.dask"), lamina.ops]
    assert {name for name in dir(lamina) if name[0] != "_"} - set(lamina.__all__) == {"backend", "dask"}
    for module in (lamina, *modules):
        homes = {name: getattr(value, "__module__", "") for name, value in vars(module).items()}
        assert not [name for name, home in homes.items() if name[0] != "_" and home.startswith("lamina._")]


def test_every_public_name_has_a_docstring_and_types():
    modules = [lamina, lamina.ops, lamina.backend, pytest.importorskip("lamina.dask")]
    found = {module.__name__: module for module in modules}
    for module in modules:
        names = getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]
        for name in names:
            value = getattr(module, name)
            if not callable(value) or not getattr(value, "__module__", "").startswith("lamina"):
                continue
            found[f"{module.__name__}.{name}"] = value
            for member, inner in vars(value).items() if inspect.isclass(value) else ():
                inner = getattr(inner, "fget", getattr(inner, "__func__", inner))
                if member[0] != "_" and inspect.isfunction(inner):
                    found[f"{name}.{member}"] = inner
    assert {"InferenceSession.run", "Model.inputs", "lamina.dask.run"} <= found.keys()
    # A dataclass or a named tuple with no docstring gets its signature as one.
    assert not [
        name
        for name, value in found.items()
        if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}(")
    ]
    assert not [
        name
        for name, value in found.items()
        if inspect.isfunction(value) and "return" not in value.__annotations__
    ]
    assert (Path(lamina.__file__).resolve().parent / "py.typed").exists()
