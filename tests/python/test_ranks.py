"""Ranks compute shares of a call, which join into its result."""

import numpy as np
import pytest

import lamina
from random_graphs import RandomGraph
from small_models import COUNTER, UNET, encode


def joined(model, feeds, dims, world_size, region=None):
    """Each rank is given only what it needs. NaN marks what no rank computed."""
    results = {name: np.full_like(array, np.nan) for name, array in model.run(feeds).items()}
    for rank in range(world_size):
        share = model.output_regions(dims, rank=rank, world_size=world_size, region=region)
        needed = model.input_regions(share, dims)
        parts = {name: np.array(array[needed[name]]) for name, array in feeds.items()}
        computed = model.run(parts, region=region, rank=rank, world_size=world_size, dims=dims)
        assert computed.keys() == share.keys()
        for name, array in computed.items():
            assert np.isnan(results[name][share[name]]).all()
            assert array.shape == results[name][share[name]].shape
            results[name][share[name]] = array
    return results


@pytest.mark.parametrize("seed", range(40))
def test_shares_of_random_graphs_join(seed):
    g = RandomGraph(seed)
    model = lamina.load(g.model, deterministic=True)
    results = joined(model, g.feeds, g.dims, g.pick(2, 3, 7))
    for name, array in model.run(g.feeds).items():
        np.testing.assert_array_equal(results[name], array)


@pytest.mark.parametrize(("shape", "axis"), [((4, 3, 64, 64), 0), ((1, 3, 256, 16), 2), ((1, 3, 16, 256), 3)])
def test_the_axis_that_saves_most_is_cut(shape, axis):
    dims = {"batch": shape[0], "height": shape[2], "width": shape[3]}
    share = lamina.load(UNET).output_regions(dims, rank=1, world_size=4)["logits"]
    assert share[axis] == slice(shape[axis] // 4, shape[axis] // 2)


def test_shares_of_a_region():
    model = lamina.load(UNET, deterministic=True)
    feeds = {"image": np.random.default_rng(0).random((1, 3, 128, 16), np.float32)}
    region = np.s_[:, :, 10:100]
    logits = joined(model, feeds, {"batch": 1, "height": 128, "width": 16}, 4, {"logits": region})["logits"]
    np.testing.assert_array_equal(logits[region], model.run(feeds)["logits"][region])
    assert np.isnan(logits[:, :, :10]).all()


def test_rank_zero_has_the_scalars():
    model = lamina.load(
        encode("(float[n] x) => (float[n] y, float s) {y = Neg(x) s = ReduceSum<keepdims=0>(x)}")
    )
    feeds = {"x": np.float32([1, 2, 3])}
    assert list(model.run(feeds, rank=0, world_size=2)) == ["y", "s"]
    assert list(model.run(feeds, rank=1, world_size=2)) == ["y"]
    assert joined(model, feeds, {"n": 3}, 5)["s"] == 6


def test_shares_of_models_that_depend_on_data():
    model = lamina.load(encode("(float[n] x) => (int64[1, ?] y) {y = NonZero(x)}"))
    feeds = {"x": np.float32([1, 0, 2, 3])}
    assert [model.run(feeds, rank=rank, world_size=2)["y"].tolist() for rank in (0, 1)] == [[[0, 2]], [[3]]]
    with pytest.raises(lamina.UnsupportedError, match="depends on data"):
        model.output_regions({"n": 4}, rank=0, world_size=2)
    feeds = {"trips": np.array(2), "x": np.float32([1, 2, 3, 4])}
    assert joined(lamina.load(encode(COUNTER)), feeds, {}, 3)["y"].tolist() == [3, 4, 5, 6]


def test_a_rank_without_a_share_needs_whole_inputs_if_sizes_depend_on_data():
    model = lamina.load(encode("(float[n] x) => (int64 s) {i = NonZero(x) s = ReduceSum<keepdims=0>(i)}"))
    options = {"rank": 1, "world_size": 2, "dims": {"n": 4096}}
    assert model.run({"x": np.ones(4096, np.float32)}, **options) == {}
    with pytest.raises(lamina.InputError, match="must be the whole input"):
        model.run({"x": np.ones(0, np.float32)}, **options)


def test_bad_ranks_and_parts_are_refused():
    model = lamina.load(UNET)
    feeds = {"image": np.zeros((1, 3, 8, 8), np.float32)}
    for rank, world_size in [(2, 2), (-1, 2), (0, 0)]:
        with pytest.raises(lamina.InputError, match="rank"):
            model.run(feeds, rank=rank, world_size=world_size)
    with pytest.raises(lamina.InputError, match="or the region that the call needs"):
        model.run(feeds, rank=0, world_size=2, dims={"batch": 1, "height": 256, "width": 8})
