"""Random graphs under random budgets and regions, against the whole run.

LAMINA_TILING_SEEDS=FIRST:END tries other graphs.
"""

import os

import numpy as np
import pytest

import lamina
from random_graphs import RandomGraph

SEEDS = range(*map(int, os.environ.get("LAMINA_TILING_SEEDS", "0:100").split(":")))


def smallest_budget(model, feeds, region=None, **options):
    try:
        lamina.load(model, memory_budget=1, **options).run(feeds, region=region)
    except lamina.BudgetError as refusal:
        return refusal.minimum_bytes
    return 1


def random_region(g):
    def part(size):
        begin = g.between(0, size - 1)
        return slice(0, size) if g.chance(0.4) else slice(begin, g.between(begin + 1, size))

    names = g.random.sample(list(g.outputs), g.between(1, len(g.outputs)))
    return {name: tuple(map(part, g.outputs[name].shape)) for name in names}


def poisoned(g, regions):
    # A maximum may drop a NaN, but not a huge number.
    poison = g.pick(np.nan, 1e30)
    feeds = {name: np.full_like(array, poison) for name, array in g.feeds.items()}
    for name, region in regions.items():
        feeds[name][region] = g.feeds[name][region]
    return feeds


def restrided(g, array):
    order = g.random.sample(range(array.ndim), array.ndim)
    steps = tuple(slice(None, None, g.pick(1, 1, 1, -1, 2)) for _ in order)
    room = np.full([array.shape[axis] * abs(steps[axis].step) for axis in order], np.nan, array.dtype)
    result = room.transpose(np.argsort(order))[steps]
    result[...] = array
    return result


def assert_same(got, whole, region, exact, context):
    assert got.keys() == (region or whole).keys()
    for name, array in got.items():
        expected = whole[name][region[name]] if region else whole[name]
        tolerance = 0 if exact else 1e-3 * np.abs(whole[name]).max()
        assert array.shape == expected.shape
        assert np.abs(array - expected).max() <= tolerance, f"{name} differs with {context}"


def check_budgets(g, whole, region, deterministic):
    options = {"threads": g.pick(1, 2, 3), "deterministic": deterministic}
    feeds = poisoned(g, lamina.load(g.model, **options).input_regions(region, g.dims)) if region else g.feeds
    if g.chance(0.3):
        feeds = {name: restrided(g, array) for name, array in feeds.items()}
    floor = smallest_budget(g.model, feeds, region, **options)
    if floor > 1:
        with pytest.raises(lamina.BudgetError) as refusal:
            lamina.load(g.model, memory_budget=floor - 1, **options).run(feeds, region=region)
        assert refusal.value.minimum_bytes == floor
    ample = max(floor, 2 * max(value.array.nbytes for value in g.values))
    for share in (0, g.random.uniform(0, 0.5), g.random.uniform(0.5, 1)):
        budget = int(floor * (ample / floor) ** share)
        got = lamina.load(g.model, memory_budget=budget, **options).run(feeds, region=region)
        assert_same(got, whole, region, deterministic, f"{budget} bytes, {options}, region {region}")


@pytest.mark.parametrize("seed", SEEDS)
def test_budgets_and_regions_give_the_whole_result(seed):
    g = RandomGraph(seed)
    print(g)
    whole = lamina.load(g.model, threads=1, deterministic=True).run(g.feeds)
    assert_same(whole, g.outputs, None, False, "all nodes in one model")
    for deterministic in (True, False):
        check_budgets(g, whole, random_region(g) if g.chance(0.4) else None, deterministic)
