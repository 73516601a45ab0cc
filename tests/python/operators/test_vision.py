"""Operators for warping, folding and unpooling images."""

import numpy as np
import pytest

import lamina
from operator_table import Case, const, f32, f64, feed, i64, table


def affine_grid(theta, size, align):
    axes = [(2 * np.arange(n) - (n - 1)) / (max(n - 1, 1) if align else n) for n in size[2:]]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.einsum("nij,...j->n...i", theta, points).astype(np.float32)


test_affine_grid = table(
    [
        *(
            Case(
                "AffineGrid", f32(2, len(size), len(size) + 1), [2, 3, *size], attrs={"align_corners": align}
            )
            for size in ([5, 19], [3, 4, 5])
            for align in (0, 1)
        ),
        *(
            Case(
                f"s = Shape(x)  y = AffineGrid<align_corners = {align}>(theta, s)",
                theta=f32("n", 2, 3),
                x=f32("n", 1, "h", "w"),
                reference=lambda theta, x, align=align: affine_grid(theta, x.shape, align),
            )
            for align in (0, 1)
        ),
    ]
)

test_col2im = table(
    [
        Case("Col2Im", f32("n", 12, 20), [5, 7], [2, 3]),
        Case(
            "Col2Im",
            f32("n", 18, 15),
            [11, 9],
            [3, 2],
            attrs={"strides": [2, 3], "dilations": [2, 1], "pads": [1, 0, 2, 1]},
        ),
        Case("Col2Im", f32(2, 3, 9), [9, 8], [1, 1], attrs={"strides": [3, 3]}),
        Case("Col2Im", f32("n", 8, 27), [3, 4, 4], [1, 2, 2]),
        Case("Col2Im", f32(1, 8, 6), feed([3, 4]), feed([2, 2]), unknown_dims=True),
    ]
)


def shifted_conv(x, w, offsets):
    """A deformable convolution along one axis."""
    y = np.zeros((len(x), len(w), offsets.shape[2]))
    for n, c, tap in np.ndindex(*x.shape[:2], w.shape[2]):
        at = np.arange(y.shape[2]) + tap + offsets[n, tap]
        y[n] += w[:, c, tap, None] * np.interp(at, np.arange(-1, x.shape[2] + 1), np.pad(x[n, c], 1))
    return y.astype(np.float32)


test_deform_conv = table(
    [
        Case(
            "DeformConv",
            f32("n", 19, "h", "w"),
            const(f32(5, 19, 3, 3)),
            f32("n", 18, "h", "w"),
            const(f32(5)),
            f32("n", 9, "h", "w"),
            attrs={"pads": [1, 1, 1, 1]},
            atol=1e-4,
            refuses=dict.fromkeys(["h=0", "w=0"], "no window fits"),
        ),
        Case(
            "DeformConv",
            f32(2, 6, 9, 8),
            f32(4, 3, 2, 3),
            f32(2, 36, 4, 4, lo=-9, hi=9),
            attrs={"group": 2, "offset_group": 3, "strides": [2, 1], "dilations": [1, 2]},
        ),
        Case("DeformConv", const(f32(1, 2, 4, 4)), const(f32(3, 2, 2, 2)), const(f32(1, 8, 3, 3))),
        Case("DeformConv", f32(2, 3, 11), f32(4, 3, 3), f32(2, 3, 9), reference=shifted_conv),
    ]
)


def regions(rng, shape):
    return np.concatenate([rng.integers(2, size=(shape[0], 1)), rng.uniform(-6, 30, (shape[0], 4))], 1)


test_max_roi_pool = table(
    Case(
        "MaxRoiPool",
        f32(2, "c", 13, 17),
        f32("r", 5, values=regions),
        attrs={"pooled_shape": [3, 2], "spatial_scale": scale},
        opset=21,
        sizes={"r": 20, "c": 9},
    )
    for scale in (1.0, 0.5)
)

POOL = {"kernel_shape": [2, 2], "strides": [2, 2]}


def pool_and_unpool(x):
    blocks = x[:, :, : x.shape[2] // 2 * 2, : x.shape[3] // 2 * 2]
    peaks = np.lib.stride_tricks.sliding_window_view(blocks, (2, 2), (2, 3))[:, :, ::2, ::2].max((4, 5))
    kept = np.where(blocks == peaks.repeat(2, 2).repeat(2, 3), blocks, 0)
    return np.pad(kept, [(0, a - b) for a, b in zip(x.shape, kept.shape, strict=True)])


test_max_unpool = table(
    [
        Case("MaxUnpool", f32("n", 2, 3, 4), i64("n", 2, 3, 4, lo=0, hi="n*96"), attrs=POOL),
        Case(
            "MaxUnpool",
            f64(1, 2, 3, 4),
            i64(1, 2, 3, 4, lo=0, hi=96),
            [1, 2, 7, 9],
            attrs=POOL,
            reference="onnx",
        ),
        Case(
            "MaxUnpool",
            f32(1, 2, 5),
            i64(1, 2, 5, lo=0, hi=18),
            attrs={"kernel_shape": [3], "strides": [2], "pads": [1, 1]},
        ),
        Case(
            """p, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)  s = Shape(x)
               y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(p, i, s)""",
            x=f32("n", 2, "h", "w"),
            reference=pool_and_unpool,
        ),
    ]
)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        *(
            (Case("MaxUnpool", f32(1, 1, 1, 1), feed([[[[index]]]]), attrs=POOL), f"index {index} is out")
            for index in (-1, 4)
        ),
        *(
            (Case("MaxRoiPool", f32(1, 1, 4, 4), feed([region]), attrs={"pooled_shape": [1, 1]}), message)
            for region, message in [([1.0, 0, 0, 1, 1], "of image 1"), ([0, np.nan, 0, 1, 1], "out of range")]
        ),
        (Case("Col2Im", f32(1, 4, "l"), [3, 3], [2, 2]), "number of blocks|l == 4|must be 4"),
    ],
)
def test_bad_inputs(case, message):
    proto, operands = case.build()
    feeds = {info.name: operands[info.name].make(case.rng(), {"l": 5}) for info in proto.graph.input}
    with pytest.raises(lamina.InputError, match=message):
        lamina.load(proto.SerializeToString()).run(feeds)
