"""Budgets, plans and the caller's arrays, as Python sees them."""

import pickle
import signal

import numpy as np
import pytest

import lamina
from small_models import COUNTER, UNET, encode

DIMS = {"batch": 1, "height": 256, "width": 256}
IMAGE = np.random.default_rng(0).standard_normal((1, 3, 32, 48), np.float32)


@pytest.mark.parametrize(
    ("budget", "count"),
    [
        (5_000_000, 5_000_000),
        ("5000000", 5_000_000),
        ("256MiB", 256 << 20),
        ("64M", 64 << 20),
        ("1.5GB", 1_500_000_000),
        ("4.1 gb", 4_100_000_000),
        (".5GiB", 1 << 29),
        ("900kB", 900_000),
    ],
)
def test_budget_sizes(budget, count):
    assert lamina.load(UNET, memory_budget=budget).plan(DIMS)["memory_budget"] == count


@pytest.mark.parametrize(
    "budget", ["", "MiB", "-1M", "1.5", "1.2.3G", ".G", "1e9", "4 Mbit", "9" * 20, -1, 1.5]
)
def test_nonsense_budgets(budget):
    with pytest.raises(lamina.InputError):
        lamina.load(UNET, memory_budget=budget)


def test_a_refusal_names_a_budget_that_works():
    with pytest.raises(lamina.BudgetError) as refusal:
        lamina.load(UNET, memory_budget=16).run({"image": IMAGE})
    floor = pickle.loads(pickle.dumps(refusal.value)).minimum_bytes
    tight = lamina.load(UNET, memory_budget=floor).run({"image": IMAGE})
    np.testing.assert_allclose(tight["logits"], lamina.load(UNET).run({"image": IMAGE})["logits"], atol=1e-4)


def test_the_floor_is_exact_for_a_plan_with_many_tiles():
    def plan(budget):
        return lamina.load(UNET, memory_budget=budget).plan(DIMS)

    with pytest.raises(lamina.BudgetError) as refusal:
        plan(0)
    floor = refusal.value.minimum_bytes
    smallest = plan(floor)
    assert smallest["launches"] > 20_000  # Beyond this, the search judges plans by samples.
    assert smallest["working_bytes"] == floor
    with pytest.raises(lamina.BudgetError) as again:
        plan(floor - 1)
    assert again.value.minimum_bytes == floor


def test_plan_of_an_untiled_call():
    plan = lamina.load(UNET, memory_budget="1GiB").plan({"batch": 1, "height": 32, "width": 48})
    assert (plan["groups"], plan["slowdown"], plan["complete"]) == ([], 1, True)
    assert (plan["input_bytes"], plan["output_bytes"]) == (IMAGE.nbytes, IMAGE.nbytes // 3 * 2)
    assert plan["flops"] > 2 * 32 * 48 * 24 * 8 * 9 and plan["weight_bytes"] > 48 * 16 * 9 * 4
    image = plan["tensors"]["image"]
    assert (image["bytes"], image["format"], image["offset"]) == (IMAGE.nbytes, "NCHW", None)
    arena = [tensor for tensor in plan["tensors"].values() if tensor["place"] == "arena"]
    assert "NHWC" in {tensor["format"] for tensor in arena}
    assert max(tensor["offset"] + tensor["bytes"] for tensor in arena) <= plan["working_bytes"]
    assert max(tensor["bytes"] for tensor in arena) <= plan["peak_live_bytes"] <= plan["working_bytes"]


def test_plan_of_a_tiled_call():
    whole = lamina.load(UNET).plan(DIMS)
    plan = lamina.load(UNET, memory_budget="1MiB").plan(DIMS)
    assert plan["working_bytes"] <= 1 << 20 < whole["working_bytes"]
    assert plan["launches"] > whole["launches"] and plan["groups"]
    for group in plan["groups"]:
        assert group["nodes"] and group["tiles"] == np.prod([loop["count"] for loop in group["loops"]]) > 1


def test_plan_of_a_region():
    model = lamina.load(UNET)
    plan = model.plan(DIMS, region={"logits": np.s_[..., :8, -4:]})
    assert plan["output_bytes"] == 2 * 8 * 4 * 4 and plan["flops"] < model.plan(DIMS)["flops"] / 10


def test_plan_says_what_depends_on_data():
    plan = lamina.load(encode("(float[n] x) => (int64[1, m] y) { e = Relu(x) y = NonZero(e) }")).plan(
        {"n": 100}
    )
    assert not plan["complete"] and plan["tensors"]["y"]["bytes"] is None and plan["working_bytes"] >= 400


@pytest.mark.parametrize("missing", ["past", "seq", "total"])
def test_a_dim_that_follows_from_the_others_may_be_left_out(missing):
    graph = """(float[1, past] a, float[1, seq] b, float[1, total] mask) => (float[2, total] y) {
        joined = Concat<axis = 1>(a, b)
        y = Concat<axis = 0>(joined, mask)
    }"""
    dims = {"past": 7, "seq": 3, "total": 10}
    given = {name: size for name, size in dims.items() if name != missing}
    assert lamina.load(encode(graph)).plan(given)["dims"] == dims


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ({"batch": 1}, "need a size: height, width"),
        ({**DIMS, "height": 62}, "60 or 64"),
        ({"depth": 1}, "depth"),
    ],
)
def test_plan_refuses_bad_dims(dims, message):
    with pytest.raises(lamina.InputError, match=message):
        lamina.load(UNET).plan(dims)


def test_largest_is_the_last_valid_size_that_fits():
    graph = """(float[n] x) => (float[n] y)
        <int64[2] shape = {-1, 16}, int64[1] flat = {-1}, int64 axis = {0}> {
        rows = Reshape(x, shape)
        e = Relu(rows)
        line = Reshape(e, flat)
        y = CumSum(line, axis)
    }"""
    model = lamina.load(encode(graph), memory_budget=100_000)
    largest = model.plan(largest="n")["largest"]
    assert largest["limited_by"] == "budget" and largest["size"] % 16 == 0 and largest["size"] > 20_000
    with pytest.raises(lamina.BudgetError):
        model.plan({"n": largest["size"] + 16})


def test_largest_when_every_size_fits():
    bounded = lamina.load(UNET, memory_budget="64MiB", dims={"height": (1, 103)})
    largest = bounded.plan({"batch": 1, "width": 8}, largest="height")["largest"]
    assert largest == {"dim": "height", "size": 100, "limited_by": "model"}
    free = lamina.load(encode("(float[n] x) => (float[n] y) { y = Relu(x) }"), memory_budget="1MiB")
    assert free.plan(largest="n")["largest"]["limited_by"] is None


def test_largest_needs_a_budget_and_a_free_dim():
    with pytest.raises(lamina.InputError, match="needs a memory budget"):
        lamina.load(UNET).plan({"batch": 1, "width": 8}, largest="height")
    with pytest.raises(lamina.InputError, match="cannot be given"):
        lamina.load(UNET, memory_budget="1G").plan(DIMS, largest="height")


@pytest.mark.parametrize("kind", ["plain", "strided", "reversed", "memmap"])
def test_out_is_written_in_place(kind, tmp_path):
    model = lamina.load(UNET, deterministic=True)
    canvas = np.full((1, 40, 100, 2), np.nan, np.float32)
    target = {
        "plain": np.empty((1, 2, 32, 48), np.float32),
        "strided": canvas[:, 4:36, :96:2].transpose(0, 3, 1, 2),
        "reversed": np.empty((1, 2, 32, 48), np.float32)[..., ::-1],
        "memmap": np.memmap(tmp_path / "out", np.float32, "w+", shape=(1, 2, 32, 48)),
    }[kind]
    assert model.run({"image": IMAGE}, out={"logits": target})["logits"] is target
    np.testing.assert_array_equal(target, model.run({"image": IMAGE})["logits"])
    assert np.isfinite(canvas).sum() == (target.size if kind == "strided" else 0)


def test_out_takes_a_region():
    model = lamina.load(UNET, deterministic=True)
    target = np.empty((1, 2, 5, 48), np.float32)
    model.run({"image": IMAGE}, region={"logits": np.s_[:, :, 3:8]}, out={"logits": target})
    np.testing.assert_array_equal(target, model.run({"image": IMAGE})["logits"][:, :, 3:8])


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"logits": np.broadcast_to(np.float32(0), (1, 2, 32, 48))}, "read-only"),
        ({"logits": np.empty((1, 2, 32, 48))}, "is float64 .* result is float32"),
        ({"logits": np.empty((1, 2, 32, 48), ">f4")}, "byte order"),
        ({"logits": np.empty((2, 32, 48), np.float32)}, r"\[2, 32, 48\], but"),
        ({"logits": [0.0]}, "NumPy array, not list"),
        ({"logits": IMAGE[:, :2]}, "overlaps input"),
        ({"labels": np.empty(1)}, "no output named"),
        (np.empty(3), "dict of arrays"),
    ],
)
def test_bad_out(out, message):
    with pytest.raises(lamina.InputError, match=message):
        lamina.load(UNET).run({"image": IMAGE}, out=out)


def test_trim_forgets_plans():
    model = lamina.load(UNET)
    before = model.run({"image": IMAGE})["logits"]
    model.trim()
    assert model.cache_info()["entries"] == 0
    np.testing.assert_array_equal(model.run({"image": IMAGE})["logits"], before)


def test_a_signal_stops_a_call():
    model = lamina.load(encode(COUNTER))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            model.run({"trips": np.array(2**62), "x": np.zeros(4, np.float32)})
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert model.run({"trips": np.array(3), "x": np.zeros(4, np.float32)})["y"].tolist() == [3] * 4


def test_a_very_deep_model_is_tiled_from_end_to_end():
    depth = 701
    body = " ".join(f"x{n + 1} = Conv(x{n}, w)" for n in range(depth))
    weights = np.eye(4, dtype=np.float32)[[1, 2, 3, 0], :, None, None]
    graph = f"(float[1, 4, height, width] x0) => (x{depth}) {{ {body} }}"
    model = lamina.load(encode(graph, w=weights), memory_budget="256KiB")
    x = np.random.default_rng(0).standard_normal((1, 4, 160, 160), np.float32)
    assert x.nbytes > model.plan({"height": 160, "width": 160})["memory_budget"]
    np.testing.assert_array_equal(model.run({"x0": x})[f"x{depth}"], np.roll(x, -depth, axis=1))
