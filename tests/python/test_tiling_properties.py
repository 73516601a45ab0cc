"""Random graphs under random budgets and regions, against the whole run.

LAMINA_TILING_SEEDS=FIRST:END tries other graphs.
"""

import functools
import os

import numpy as np
import pytest

import lamina
from random_graphs import RandomGraph

SEEDS = range(*map(int, os.environ.get("LAMINA_TILING_SEEDS", "0:100").split(":")))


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


def kinds_in(groups):
    for group in groups:
        if group["children"]:
            yield "tiles inside a batch loop"
        else:
            yield "sliding strips" if group["slides"] else "tiles"
        if group["reduces"]:
            yield "partial reductions"
        yield from kinds_in(group["children"])


def recomputes(plan, untiled):
    """Whether a convolution runs for a statistics pass, and again in a later group."""
    seen = set()
    for group in plan["groups"]:
        if seen & set(group["nodes"]):
            return plan["flops"] > 1.3 * untiled["flops"]
        if group["reduces"]:
            seen |= {node for node in group["nodes"] if "Conv" in node}
    return False


def check_budgets(g, whole, region, deterministic):
    """Returns the kinds of schedule that ran."""
    options = {"threads": g.pick(1, 2, 3), "deterministic": deterministic}
    unlimited = lamina.load(g.model, **options)
    feeds = poisoned(g, unlimited.input_regions(region, g.dims)) if region else g.feeds
    call = {"region": region}
    is_as_planned = g.chance(0.6)
    if not is_as_planned:
        feeds = {name: restrided(g, array) for name, array in feeds.items()}
        shapes = {
            name: whole[name][part].shape for name, part in (region or dict.fromkeys(whole, ...)).items()
        }
        call["out"] = {
            name: restrided(g, np.empty(shapes[name], np.float32)) for name in shapes if g.chance(0.6)
        }

    def run(budget):
        for array in call.get("out", {}).values():
            array.fill(np.nan)
        model = lamina.load(g.model, memory_budget=budget, **options)
        context = f"{budget} bytes, {options}, region {region}"
        assert_same(model.run(feeds, **call) | call.get("out", {}), whole, region, deterministic, context)
        return model

    try:
        run(floor := 1)
    except lamina.BudgetError as refusal:
        floor = refusal.minimum_bytes
    if floor > 1:
        with pytest.raises(lamina.BudgetError) as again:
            run(floor - 1)
        assert again.value.minimum_bytes == floor

    kinds = set()
    ample = max(floor, 2 * max(value.array.nbytes for value in g.values))
    for share in (0, g.random.uniform(0, 0.5), g.random.uniform(0.5, 1)):
        budget = int(floor * (ample / floor) ** share)
        model = run(budget)
        if is_as_planned:
            plan = model.plan(g.dims, region=region)
            assert plan["working_bytes"] <= budget
            kinds.update(kinds_in(plan["groups"]))
            if recomputes(plan, unlimited.plan(g.dims, region=region)):
                kinds.add("recomputation")
    return kinds


@functools.cache
def check_graph(seed):
    g = RandomGraph(seed)
    print(g)
    whole = lamina.load(g.model, threads=1, deterministic=True).run(g.feeds)
    assert_same(whole, g.outputs, None, False, "all nodes in one model")
    kinds = set()
    for deterministic in (True, False):
        kinds |= check_budgets(g, whole, random_region(g) if g.chance(0.4) else None, deterministic)
    return kinds


@pytest.mark.parametrize("seed", SEEDS)
def test_budgets_and_regions_give_the_whole_result(seed):
    check_graph(seed)


def test_the_graphs_meet_every_kind_of_schedule():
    kinds = {"tiles", "sliding strips", "tiles inside a batch loop", "partial reductions", "recomputation"}
    assert set().union(*map(check_graph, SEEDS)) == kinds
