"""Operators whose sizes depend on the elements of their inputs."""

from functools import partial

import numpy as np
import pytest

import lamina
from operator_table import Case, boolean, const, f16, f32, f64, feed, i8, i32, i64, table, u8, u64
from small_models import encode

Counted = partial(Case, unknown_dims=True)


def few(rng, shape):
    return rng.choice([0.0, -1.5, 2.0], shape)


def boxes(rng, shape):
    """On a coarse grid, so that overlaps fall exactly on thresholds. Some are flipped, some empty."""
    corners = rng.integers(0, max(shape[1] // 40, 3), (*shape[:2], 2))
    return np.concatenate([corners, corners + rng.integers(-4, 6, corners.shape)], axis=2)


def tied_scores(rng, shape):
    return rng.integers(0, 9, shape) / 8


test_non_zero = table(
    [
        Counted("NonZero", f32("n", 3, "w", values=few)),
        Counted("NonZero", boolean("n")),
        Counted("NonZero", i64("n", "w", lo=-1, hi=2)),
        Counted("NonZero", f16("n", values=few)),
        Counted("NonZero", feed([-0.0, np.nan, 0.0, 1e-40])),
        Counted("NonZero", feed(3)),
        Case("NonZero", [[0, 4], [5, 0], [0, 0]]),
        Case("s = Shape(x)  o = ConstantOfShape<value = int64[1] {1}>(s)  y = NonZero(o)", x=f32("n")),
        Case("s = Shape(x)  o = ConstantOfShape<value = int64[1] {-2}>(s)  y = NonZero(o)", x=f32("n", "w")),
        Counted(
            "i = NonZero(m)  t = Transpose(i)  g = GatherND(x, t)  y = Relu(g)", m=boolean("n"), x=f32("n", 5)
        ),
    ]
)

test_compress = table(
    [
        *(Counted("Compress", f32("n", 4, "w"), boolean("k"), attrs={"axis": axis}) for axis in (0, 1, -1)),
        Counted("Compress", u8("n", "w"), boolean("k")),
        Case("Compress", f32("n", "w"), [True, False, True], attrs={"axis": 1}),
        Case("Compress", i64("n", 2), [False, True, True]),
        Case("Compress", f32("n", 2), [False, True, True], attrs={"axis": 1}),
        Case("Compress", f32("n", 2), [False], attrs={"axis": 0}),
        Case("Compress", [[1, 2], [3, 4]], [False, True], attrs={"axis": 1}),
    ]
)


def numpy_unique(x):
    values, first, inverse, counts = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
    return [values, first, inverse.ravel(), counts]


test_unique = table(
    [
        *(Counted("Unique", f32("n", "w", values=few), attrs={"sorted": s}, outputs=4) for s in (0, 1)),
        *(
            Counted(
                "Unique",
                i64(2, "n", 2, lo=-1, hi=1),
                attrs={"axis": axis, "sorted": s},
                outputs=4,
                sizes={"n": 30},
            )
            for axis, s in [(1, 1), (-2, 0)]
        ),
        Counted("Unique", i8("n", 2, lo=0, hi=2), attrs={"axis": 0}),
        Counted("Unique", f64("n", values=few), outputs=["y", "", "inverse"]),
        *(
            Counted("Unique", x, outputs=4, reference=numpy_unique)
            for x in (u64("n"), i32("n"), boolean("n"))
        ),
        Counted("Unique", feed([np.nan, 0.0, -0.0, np.nan, -np.inf]), outputs=4, reference=numpy_unique),
        Case("Unique", [2, 1, 1, 3, 2], attrs={"sorted": 0}, outputs=4),
    ]
)

CANDIDATES = f32("n", "k", 4, values=boxes), f32("n", "c", "k", values=tied_scores)

test_non_max_suppression = table(
    [
        Counted(
            "NonMaxSuppression",
            *CANDIDATES,
            [2**63 - 1],
            [0.5],
            sizes=[{"k": 60}, {"k": 3000, "n": 1, "c": 1}],
        ),
        Counted(
            "NonMaxSuppression", *CANDIDATES, 20, 0.25, 0.5, attrs={"center_point_box": 1}, sizes={"k": 70}
        ),
        Counted("NonMaxSuppression", *CANDIDATES, feed(3), feed(1.0), feed(0.125)),
        Counted("NonMaxSuppression", *CANDIDATES, 5, None, 0.25),
        Case("NonMaxSuppression", *CANDIDATES),
        Case("NonMaxSuppression", *CANDIDATES, -1),
        Case("NonMaxSuppression", const(f32(1, 9, 4, values=boxes)), const(f32(1, 2, 9)), 4, 0.1),
    ]
)


def regions(rng, shape):
    corners = rng.uniform(-3, 9, (shape[0], 2))
    return np.concatenate([corners, corners + rng.uniform(0, 12, corners.shape)], axis=1)


test_roi_align = table(
    Case(
        "RoiAlign",
        f32("n", "c", "h", "w"),
        f32("k", 4, values=regions),
        i64("k", lo=0, hi="n"),
        attrs={"output_height": 3, "output_width": 2} | attrs,
        opset=opset,
        sizes=[{}, {"c": 37, "k": 20}],
        skip=dict.fromkeys(["n=0", "h=0", "w=0"], "the reference reads outside an empty image"),
    )
    for opset, attrs in [
        (16, {}),
        (16, {"sampling_ratio": 2, "spatial_scale": 0.5}),
        (16, {"mode": "max", "sampling_ratio": 1}),
        (16, {"mode": "max", "coordinate_transformation_mode": "output_half_pixel"}),
        (16, {"coordinate_transformation_mode": "output_half_pixel", "spatial_scale": 0.1}),
    ]
)


@pytest.mark.parametrize(
    ("graph", "bounds"),
    [
        ("(float[3, 4] x) => (y) { y = NonZero(x) }", (0, 12)),
        ("(float[3, 4] x) => (y) { y = Unique<axis = 1>(x) }", (1, 4)),
        ("(float[9] x, bool[5] c) => (y) { y = Compress(x, c) }", (0, 5)),
        (
            "(float[2, k, 4] b, float[2, 3, k] s) => (y) <int64 m = {10}> { y = NonMaxSuppression(b, s, m) }",
            (0, 60),
        ),
    ],
)
def test_sizes_have_tight_bounds(graph, bounds):
    document = lamina.infer_shapes(encode(graph))
    (size,) = (dim for dim in document["values"]["y"]["shape"] if isinstance(dim, str))
    assert size.startswith("_")
    assert (document["symbols"][size]["min"], document["symbols"][size]["max"]) == bounds


@pytest.mark.parametrize(
    ("box", "batch", "message"),
    [
        ([0, 0, 1, 1], 1, "batch index 1, but the batch size is 1"),
        ([0, 0, np.nan, 1], 0, "not finite"),
        ([0, 0, 1e20, 1e20], 0, "too many"),
    ],
)
def test_roi_align_refuses_bad_boxes(box, batch, message):
    model = lamina.load(
        encode("(float[1, 1, 2, 2] x, float[1, 4] r, int64[1] b) => (y) { y = RoiAlign(x, r, b) }")
    )
    with pytest.raises(lamina.InputError, match=message):
        model.run({"x": np.ones((1, 1, 2, 2), np.float32), "r": np.float32([box]), "b": np.int64([batch])})
