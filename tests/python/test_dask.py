"""lamina.dask, in this process and on a cluster of worker processes."""

import contextlib
import os
import pickle
import signal

import numpy as np
import pytest

import lamina
from random_graphs import RandomGraph
from small_models import COUNTER, UNET, encode

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
zarr = pytest.importorskip("zarr")

IMAGE = np.random.default_rng(0).random((2, 3, 160, 112), np.float32)


@pytest.fixture(scope="module")
def unet():
    return lamina.load(UNET, threads=1, deterministic=True)


@pytest.fixture(scope="module")
def logits(unet):
    return unet.run({"image": IMAGE})["logits"]


def stored(array, path):
    store = zarr.open_array(str(path), mode="w", shape=array.shape, chunks=(1, 3, 32, 32), dtype=array.dtype)
    store[:] = array
    return store


def blank(*shape):
    return np.broadcast_to(np.float32(0), shape)


class Watched:
    """Notes what is read of it."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.reads = array, array.shape, array.dtype, []

    def __getitem__(self, box):
        self.reads.append(box)
        return self.array[box]


@pytest.mark.parametrize("kind", ["numpy", "dask", "zarr"])
@pytest.mark.parametrize("chunks", [None, 64, (1, -1, 50, "auto"), {-1: (7, 100, 5)}, {"logits": {0: 1}}])
def test_blocks_join_without_seams(unet, logits, kind, chunks, tmp_path):
    image = {
        "numpy": lambda: IMAGE,
        "dask": lambda: da.from_array(IMAGE, (1, 2, 70, 33)),
        "zarr": lambda: stored(IMAGE, tmp_path),
    }[kind]()
    lazy = lamina.dask.run(unet, {"image": image}, chunks=chunks)["logits"]
    assert (lazy.npartitions == 1) == (chunks is None)
    np.testing.assert_array_equal(lazy.compute(), logits, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs(seed):
    g = RandomGraph(seed)
    model = lamina.load(g.model, deterministic=True)
    expected = model.run(g.feeds)
    feeds = {name: da.from_array(x, [size // 2 + 1 for size in x.shape]) for name, x in g.feeds.items()}
    name = g.pick(*expected)
    chunks = {}
    for axis, size in enumerate(expected[name].shape):
        try:
            lamina.dask.run(model, feeds, chunks={name: {axis: size // 2 + 1}})
            chunks[axis] = size // 2 + 1
        except lamina.InputError as error:
            assert "cannot be split" in str(error)
    (found,) = da.compute(lamina.dask.run(model, feeds, chunks={name: chunks}), scheduler="sync")
    np.testing.assert_equal(found, expected)


def test_a_block_reads_just_its_region(unet):
    image = Watched(IMAGE)
    lazy = lamina.dask.run(unet, {"image": image}, chunks=(1, -1, 16, 16))["logits"]
    assert not image.reads
    lazy.blocks[1, 0, 5, 0].compute(scheduler="sync")
    dims = {"batch": 2, "height": 160, "width": 112}
    assert image.reads == [unet.input_regions({"logits": np.s_[1:2, :, 80:96, 0:16]}, dims)["image"]]
    assert IMAGE[image.reads[0]].size < IMAGE.size / 4


def test_default_chunks_and_the_size_of_the_graph(unet):
    assert lamina.dask.run(unet, {"image": blank(4096, 3, 64, 64)})["logits"].numblocks[1:] == (1, 1, 1)
    lazy = lamina.dask.run(unet, {"image": Watched(blank(1, 3, 65536, 65536))})["logits"]
    assert sorted(lazy.chunksize[2:]) in ([1024, 1024], [1024, 2048])
    assert len(lazy.dask) == lazy.npartitions + 1


def test_outputs_share_their_work():
    graph = """(float[1, 1, h, w] x) => (fine, coarse, turned, total) {
        fine = Relu(x)
        coarse = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(fine)
        turned = Transpose<perm = [3, 2, 1, 0]>(coarse)
        total = ReduceMax<keepdims = 0>(x)
    }"""
    model, x = lamina.load(encode(graph)), Watched(IMAGE[:1, :1])
    lazy = lamina.dask.run(model, {"x": x}, chunks=(1, 1, 80, 40))
    assert lazy["turned"].chunks == ((20, 20, 16), (40, 40), (1,), (1,))
    np.testing.assert_equal(da.compute(lazy, scheduler="sync")[0], model.run({"x": x.array}))
    assert len(x.reads) == 6 + 1
    assert list(lamina.dask.run(model, {"x": x}, outputs=["total"])) == ["total"]


def test_a_second_output_gets_equal_chunks():
    graph = "(float[1, 1, w] x) => (y, z) { y = Neg(x)  z = MaxPool<kernel_shape = [3], strides = [2]>(x) }"
    model, feeds = lamina.load(encode(graph)), {"x": IMAGE[0, :1, :1, :100]}
    lazy = lamina.dask.run(model, feeds, chunks={np.int64(2): 16})
    assert lazy["z"].chunks[2] == (8, 8, 8, 8, 8, 8, 1)
    np.testing.assert_equal(da.compute(lazy)[0], model.run(feeds))


@pytest.mark.parametrize(
    ("graph", "feed", "message"),
    [
        ("(float[] x) => (y) { y = Neg(x) }", IMAGE, "no known rank; .*input_shapes"),
        ("(seq(float[n]) x) => (y) { y = ConcatFromSequence<axis = 0>(x) }", [blank(2)], "sequence"),
        ("(optional(float[2]) x) => (y) { y = OptionalHasElement(x) }", None, "optional"),
        ("(float[n] x) => (y) { y = NonZero(x) }", blank(2), "depends on data"),
    ],
)
def test_models_without_regions_are_refused_for_the_true_reason(graph, feed, message):
    with pytest.raises(lamina.UnsupportedError, match=message):
        lamina.dask.run(lamina.load(encode(graph)), {"x": feed})


def test_a_path_is_no_model():
    with pytest.raises(lamina.InputError, match=r"lamina\.load"):
        lamina.dask.run(UNET, {"image": IMAGE})


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        ("s = Softmax<axis = 2>(t)  y = Neg(s)", "Softmax"),
        ("s = GlobalAveragePool(t)  e = Sigmoid(s)  m = Mul(t, e)  y = Add(m, x)", "GlobalAveragePool"),
        (
            "q = Transpose<perm = [0, 2, 1]>(t)  s = MatMul(q, t)  p = Softmax(s)  o = MatMul(p, q)"
            "  y = Transpose<perm = [0, 2, 1]>(o)",
            "(Attention|MatMul|Softmax)",
        ),
        ("s = CumSum(t, two)  y = Neg(s)", "CumSum"),
    ],
)
def test_the_node_that_prevents_a_split_is_named(body, culprit):
    model = lamina.load(encode(f"(float[n, 4, w] x) => (y) {{ t = Relu(x)  {body} }}", two=np.array(2)))
    feeds = {"x": blank(6, 4, 64)}
    with pytest.raises(lamina.InputError, match=f"axis 2 of output 'y' cannot be split: .*{culprit}"):
        lamina.dask.run(model, feeds, chunks={2: 2})
    assert lamina.dask.run(model, feeds, chunks=2)["y"].numblocks[::2] == (3, 1)


def test_a_dynamic_node_is_named_and_runs_as_one_block():
    model, feeds = lamina.load(encode(COUNTER)), {"trips": 3, "x": da.zeros(4, chunks=2, dtype="f4")}
    with pytest.raises(lamina.InputError, match=r"cannot be split: .*Loop"):
        lamina.dask.run(model, feeds, chunks=2)
    assert lamina.dask.run(model, feeds)["y"].compute().tolist() == [3] * 4


def test_empty_arrays_and_blocks_that_read_nothing():
    model = lamina.load(encode("(float[n] x) => (y) { y = Pad(x, pads) }", pads=np.int64([4, 4])))
    for x in (np.float32([]), np.float32([1, 2, 3])):
        for feed in (x, da.from_array(x, 2)):
            np.testing.assert_array_equal(lamina.dask.run(model, {"x": feed}, chunks=2)["y"], np.pad(x, 4))
    assert lamina.dask.run(lamina.load(UNET), {"image": blank(0, 3, 16, 16)})["logits"].compute().size == 0


@pytest.mark.parametrize(
    ("feeds", "options", "message"),
    [
        ({}, {}, "'image' is missing"),
        ({"picture": IMAGE}, {}, "no input named 'picture'"),
        ({"image": IMAGE.astype(np.float64)}, {}, "float64"),
        ({"image": IMAGE[:, :, :33]}, {}, "Nearest valid"),
        ({"image": IMAGE}, {"chunks": (1, 1)}, "rank 4"),
        ({"image": IMAGE}, {"chunks": 0}, "positive"),
        ({"image": IMAGE}, {"chunks": {2: (1, 2)}}, "add up to 3"),
        ({"image": IMAGE}, {"chunks": {1: 1}}, "axis 1 .* cannot be split: .*Conv"),
        ({"image": IMAGE}, {"outputs": ["mask"]}, "no output named 'mask'"),
    ],
)
def test_mistakes_are_found_before_anything_runs(unet, feeds, options, message):
    with pytest.raises(lamina.InputError, match=message):
        lamina.dask.run(unet, feeds, **options)


class Fatal(Watched):
    """Kills the first worker that reads its last rows."""

    def __init__(self, array, marker):
        super().__init__(array)
        self.marker = marker

    def __getitem__(self, box):
        if box[2].stop == self.shape[2] and distributed.get_worker():
            with contextlib.suppress(FileExistsError):
                self.marker.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return super().__getitem__(box)


def test_on_worker_processes(unet, logits, tmp_path):
    image = stored(IMAGE, tmp_path / "image")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path),
    )
    with cluster, distributed.Client(cluster) as client:
        for feed in (image, da.from_zarr(image)):
            copy = pickle.loads(pickle.dumps(unet))
            np.testing.assert_array_equal(lamina.dask.run(copy, {"image": feed}, chunks=48)["logits"], logits)
        # Each block looked up one plan, and so all went through the one model of their worker.
        caches = client.run(lambda: [model.cache_info() for model in lamina.dask._models._kept.values()])
        assert all(len(models) <= 1 for models in caches.values())
        assert sum(info["hits"] + info["misses"] for models in caches.values() for info in models) >= 2 * 12

        lazy = lamina.dask.run(unet, {"image": Fatal(image, tmp_path / "killed")}, chunks=48)["logits"]
        np.testing.assert_array_equal(lazy.compute(), logits)
        assert (tmp_path / "killed").exists()
