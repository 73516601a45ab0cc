"""Random operators: their distributions, and when their numbers repeat."""

import math

import numpy as np
import pytest

import lamina
from operator_table import Case, f32, f64, i64, table
from small_models import encode

COUNT = 200_000
SEED = {"seed": 3.0}


def draw(case, **options):
    proto, operands = case.build()
    feeds = {info.name: operands[info.name].make(case.rng(), {}) for info in proto.graph.input}
    return list(lamina.load(proto.SerializeToString(), **options).run(feeds).values())


def assert_distributed(samples, cdf):
    """By the Kolmogorov-Smirnov test, at a level of about one in a million."""
    ordered = np.sort(samples.ravel().astype(np.float64))
    distance = np.abs(cdf(ordered) - np.arange(ordered.size) / ordered.size).max()
    assert distance < 2.7 / math.sqrt(ordered.size)


def assert_unrelated(a, b):
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 6 / math.sqrt(a.size)


def assert_share(hits, chance):
    assert abs(hits.mean() - chance) <= 5 * math.sqrt(chance * (1 - chance) / hits.size)


def seeded(op, *inputs, outputs=None, **attrs):
    """A row that checks shapes, regions, strides and threads against a fresh load of the same node."""

    def reference(*arrays):
        model = lamina.load(case.build()[0].SerializeToString(), threads=1)
        return list(model.run({"in0": arrays[0]} if arrays else {}).values())

    case = Case(op, *inputs, attrs=SEED | attrs, outputs=outputs, reference=reference, rtol=0, atol=0)
    return case


test_seeded = table(
    [
        seeded("RandomNormal", shape=[3, 700]),
        seeded("RandomUniform", shape=[5, 2, 9], dtype=11),
        seeded("RandomNormalLike", f32("n", 3, "w")),
        seeded("RandomNormalLike", f32()),
        seeded("RandomUniformLike", i64("n", "w"), dtype=10),
        seeded("Bernoulli", f64("n", "w", lo=0, hi=1), dtype=9),
        seeded("Multinomial", f32("n", "classes"), sample_size=11),
        seeded("Dropout", f32("n", 4, "w"), 0.3, True, outputs=2, seed=5),
    ]
)


def test_normal():
    (x,) = draw(Case("RandomNormal", attrs=SEED | {"shape": [400, 500], "mean": 2.0, "scale": 3.0}))
    assert x.dtype == np.float32
    assert_distributed((x - 2) / 3, np.vectorize(lambda z: (1 + math.erf(z / math.sqrt(2))) / 2))
    assert_share(abs(x - 2) > 9, math.erfc(3 / math.sqrt(2)))
    assert_unrelated(x[1:], x[:-1])
    assert_unrelated(x[:, 1:], x[:, :-1])


def test_uniform():
    (x,) = draw(Case("RandomUniformLike", f64(COUNT), attrs=SEED | {"low": -1.0, "high": 3.0}))
    assert x.dtype == np.float64
    assert_distributed(x, lambda value: (value + 1) / 4)
    (x,) = draw(Case("RandomUniform", attrs={"shape": [999], "low": 2.0**23, "high": 2.0**23 + 2}))
    assert set(x) == {2**23, 2**23 + 1}


def test_bernoulli():
    chances = np.float32([0, 0.1, 0.5, 1])
    (x,) = draw(Case("Bernoulli", np.tile(chances, (COUNT, 1)), attrs=SEED))
    for column, chance in zip(x.T, chances, strict=True):
        assert_share(column, chance)


def test_multinomial():
    logits = np.float32([[-np.inf, 0, math.log(3), -np.inf], [900, 900, 900, 900]])
    (x,) = draw(Case("Multinomial", logits, attrs=SEED | {"sample_size": COUNT}))
    assert x.dtype == np.int32
    for row, chances in zip(x, [[0, 0.25, 0.75, 0], [0.25] * 4], strict=True):
        for index, chance in enumerate(chances):
            assert_share(row == index, chance)


@pytest.mark.parametrize(("ratio", "chance"), [(0.25, 0.75), (None, 0.5)])
def test_dropout(ratio, chance):
    x = np.linspace(1, 2, COUNT, dtype=np.float32)
    y, mask = draw(Case("Dropout", x, ratio, True, outputs=2, attrs={"seed": 1}))
    assert_share(mask, chance)
    np.testing.assert_allclose(y, x * mask / chance, 1e-6)


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        (Case("Dropout", f32(3), 1.0, True), lamina.ModelError, "below 1"),
        (Case("RandomNormalLike", i64(3)), lamina.ModelError, "float type"),
        (Case("RandomNormal", attrs={"shape": [-2]}), lamina.ModelError, "shape would be"),
        (Case("Multinomial", np.float32([[0, np.nan]])), lamina.InputError, "row 0"),
    ],
)
def test_refusals(case, error, message):
    with pytest.raises(error, match=message):
        draw(case)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("size", [900, COUNT])
def test_nodes_are_neither_merged_nor_folded(size, deterministic):
    node = f"RandomNormal<shape = [{size}]>()"
    graph = f"() => (float[n] a, float[n] b) {{ a = {node}  b = {node} }}"
    model = lamina.load(encode(graph), deterministic=deterministic)
    first, second = model.run({}), model.run({})
    assert_unrelated(first["a"], first["b"])
    if deterministic:
        np.testing.assert_array_equal(first["a"], second["a"])
    else:
        assert_unrelated(first["a"], second["a"])


@pytest.mark.parametrize("attrs", ["", ", seed = 1.0"])
def test_each_turn_of_a_loop_draws_anew(attrs):
    graph = f"""(int64 trips) => (float[t, 5000] y) {{
        y = Loop(trips, "") <body = step (int64 i, bool go) => (bool again, float[5000] noise) {{
            again = Identity(go)
            noise = RandomUniform<shape = [5000]{attrs}>()
        }}>
    }}"""
    model = lamina.load(encode(graph), deterministic=True)
    y = model.run({"trips": np.array(3)})["y"]
    assert_unrelated(y[1:], y[:-1])
    np.testing.assert_array_equal(model.run({"trips": np.array(3)})["y"], y)


SMOOTHED = """(float[1, 1, h, w] x) => (float[1, 1, h, w] y) {
    noise = RandomUniformLike(x)
    peaks = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(noise)
    y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(peaks)
}"""


def test_budgets_threads_and_regions_change_nothing():
    feeds = {"x": np.zeros((1, 1, 300, 400), np.float32)}
    whole = lamina.load(encode(SMOOTHED), deterministic=True, threads=1).run(feeds)["y"]
    tiled = lamina.load(encode(SMOOTHED), deterministic=True, threads=2, memory_budget="64KiB")
    assert tiled.plan({"h": 300, "w": 400})["groups"]
    np.testing.assert_array_equal(tiled.run(feeds)["y"], whole)
    box = np.s_[:, :, 70:99, 101:333]
    np.testing.assert_array_equal(tiled.run(feeds, region={"y": box})["y"], whole[box])


def test_halos_of_one_call_see_the_same_numbers():
    y = lamina.load(encode(SMOOTHED), memory_budget="64KiB").run(
        {"x": np.zeros((1, 1, 300, 400), np.float32)}
    )
    # Inside the image, each maximum over 5x5 fills a whole 5x5 window, unless larger ones cover some of it.
    windows = np.lib.stride_tricks.sliding_window_view
    lows = windows(np.pad(y["y"][0, 0], 2, constant_values=1), (5, 5)).min((2, 3))
    np.testing.assert_array_equal(windows(np.pad(lows, 2), (5, 5)).max((2, 3)), y["y"][0, 0])
