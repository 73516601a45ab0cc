"""Conv and ConvTranspose."""

import numpy as np
import pytest

import lamina
from operator_table import Case, const, f32, table


def convolution(op, id, channels, filter, *, packed=True, bias=True, sizes=(), options=None, **attrs):
    """`sizes` adds runs to the usual one, in which every window here fits."""
    axes = ["d", "h", "w"][5 - len(filter) :]
    outputs = filter[0] if op == "Conv" else filter[1] * attrs.get("group", 1)
    weight = const if packed else lambda operand: operand
    return Case(
        op,
        f32("n", channels, *axes),
        weight(f32(*filter, lo=-0.5, hi=0.5)),
        weight(f32(outputs)) if bias else None,
        attrs=attrs,
        sizes=[{"n": 2, "d": 5, "h": 9, "w": 17}, *sizes],
        id=id,
        **(options or {}),
    )


def conv(*args, **kwargs):
    return convolution("Conv", *args, **kwargs)


def transposed(*args, **kwargs):
    skip = {f"{axis}=0": "crashes" for axis in "dhw"}
    return convolution("ConvTranspose", *args, options={"skip": skip}, **kwargs)


LARGE = [{"n": 1, "h": 40, "w": 45}]

test_conv = table(
    [
        conv("3x3", 8, (24, 8, 3, 3), pads=[1, 1, 1, 1], kernel_shape=[3, 3], sizes=LARGE),
        conv("deep", 70, (35, 70, 3, 3), pads=[1, 1, 1, 1], options={"atol": 1e-4}),
        conv("1x1", 19, (37, 19, 1, 1), bias=False, sizes=LARGE),
        conv("1x1-strided", 5, (16, 5, 1, 1), strides=[2, 2]),
        conv("1x1-padded", 5, (3, 5, 1, 1), pads=[2, 0, 1, 3]),
        conv("stem", 3, (32, 3, 7, 7), strides=[2, 2], pads=[3, 3, 3, 3], sizes=LARGE),
        conv("patches", 3, (20, 3, 4, 4), strides=[4, 4]),
        conv("one-channel", 1, (9, 1, 3, 5), dilations=[1, 2], pads=[0, 4, 2, 1]),
        conv("dilated", 4, (6, 4, 3, 2), dilations=[3, 2], strides=[1, 3], pads=[2, 0, 3, 1]),
        conv("groups", 6, (15, 2, 3, 3), group=3, pads=[1, 1, 1, 1]),
        conv("multiplier", 5, (10, 1, 3, 3), group=5),
        conv("depthwise", 43, (43, 1, 3, 3), group=43, pads=[1, 1, 1, 1], sizes=LARGE),
        conv("depthwise-5x5", 24, (24, 1, 5, 5), group=24, strides=[2, 2], pads=[2, 2, 2, 2], sizes=LARGE),
        conv("same-upper", 3, (4, 3, 4, 3), auto_pad="SAME_UPPER", strides=[2, 3]),
        conv("same-lower", 3, (4, 3, 4, 2), auto_pad="SAME_LOWER", strides=[2, 1]),
        conv("same-short-window", 3, (4, 3, 1, 2), auto_pad="SAME_UPPER", strides=[2, 3]),
        conv("valid", 3, (4, 3, 2, 3), auto_pad="VALID", strides=[2, 2]),
        conv("1d", 6, (18, 6, 5), strides=[2], pads=[4, 0], sizes=[{"w": 700}]),
        conv("1d-depthwise", 20, (20, 1, 7), group=20, dilations=[2], pads=[6, 6]),
        conv("3d", 3, (5, 3, 2, 3, 3), strides=[1, 2, 1], pads=[1, 0, 1, 0, 1, 1]),
        conv("filter-as-input", 5, (19, 5, 3, 3), packed=False, pads=[1, 1, 1, 1]),
        conv("filter-as-input-groups", 6, (8, 3, 2, 2), packed=False, group=2),
        conv("filter-as-input-depthwise", 21, (21, 1, 3, 3), packed=False, group=21),
        Case(
            "Conv",
            f32(1, 2, 12),
            f32("m", 2, "k"),
            skip={"m=0": "crashes", "k=0": "crashes"},
            id="any-filter",
        ),
    ]
)

test_conv_transpose = table(
    [
        transposed("2x2", 12, (12, 20, 2, 2), strides=[2, 2], sizes=LARGE),
        transposed("4x4", 5, (5, 7, 4, 4), strides=[2, 2], pads=[1, 1, 1, 1]),
        transposed("unit-stride", 3, (3, 4, 3, 3), bias=False),
        transposed(
            "output-padding", 3, (3, 4, 3, 3), strides=[2, 3], pads=[1, 0, 1, 2], output_padding=[1, 2]
        ),
        transposed("gaps", 3, (3, 4, 1, 2), strides=[2, 5]),
        transposed("dilated", 3, (3, 4, 3, 4), strides=[2, 3], dilations=[2, 2], pads=[1, 2, 0, 1]),
        transposed("groups", 6, (6, 5, 3, 3), group=3, strides=[2, 2]),
        transposed("depthwise", 22, (22, 1, 4, 4), group=22, strides=[2, 2], pads=[1, 1, 1, 1]),
        transposed("same-upper", 3, (3, 4, 3, 4), auto_pad="SAME_UPPER", strides=[2, 3]),
        transposed("same-lower", 3, (3, 4, 3, 4), auto_pad="SAME_LOWER", strides=[2, 3]),
        transposed("1d", 8, (8, 3, 16), strides=[8], pads=[4, 4], sizes=[{"w": 90}]),
        transposed("3d", 2, (2, 3, 2, 3, 2), strides=[2, 1, 2]),
        transposed("filter-as-input", 5, (5, 19, 3, 3), packed=False, strides=[2, 2]),
        transposed("filter-as-input-groups", 6, (6, 2, 3, 2), packed=False, group=2, strides=[2, 1]),
        transposed("filter-as-input-depthwise", 9, (9, 1, 3, 3), packed=False, group=9, strides=[2, 2]),
        *(
            Case(
                "ConvTranspose",
                f32("n", 2, 3, 4),
                const(f32(2, 3, 3, 3)),
                attrs={"strides": [3, 2], "output_shape": shape, "auto_pad": auto_pad},
                id=f"output-shape-{shape[0]}-{auto_pad}",
            )
            for shape, auto_pad in [([10, 10], "NOTSET"), ([8, 6], "NOTSET"), ([8, 6], "SAME_UPPER")]
        ),
    ]
)


def load(case):
    return lamina.load(case.build()[0].SerializeToString())


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (conv("", 3, (4, 3, 3, 3), strides=[0, 1]), r"'strides' must have 2 elements from 1 .* \[0, 1\]"),
        (conv("", 3, (4, 3, 3, 3), pads=[1, 1]), "'pads' must have 4 elements"),
        (conv("", 3, (4, 3, 3, 3), dilations=[1, 2**40]), "'dilations' must have"),
        (conv("", 3, (4, 3, 3, 3), auto_pad="SAME"), "'auto_pad' is 'SAME'"),
        (conv("", 3, (4, 3, 3, 3), kernel_shape=[3, 5]), "kernel_shape"),
        (conv("", 3, (4, 3, 3, 3), group=0), "'group' must be at least 1"),
        (conv("", 6, (4, 2, 3, 3), group=3), "multiple of 'group'"),
        (conv("", 5, (4, 3, 3, 3)), "as many channels as the filter expects"),
        (transposed("", 3, (3, 4, 3, 3), output_shape=[5]), "'output_shape' must have 2 elements"),
        (
            Case("Conv", f32(1, 2, 9), const(f32(4, 2, 3)), const(f32(3))),
            "one element for each output channel",
        ),
    ],
)
def test_a_bad_node_is_refused_at_load(case, message):
    with pytest.raises(lamina.ModelError, match=message):
        load(case)


def test_the_window_must_fit():
    model = load(conv("", 1, (1, 1, 5), pads=[1, 0], strides=[2]))
    assert model.run({"in0": np.ones((1, 1, 4), np.float32)})["out0"].shape == (1, 1, 1)
    with pytest.raises(lamina.InputError, match="the window must fit"):
        model.run({"in0": np.ones((1, 1, 3), np.float32)})


@pytest.mark.parametrize(
    ("case", "channels", "columns"),
    [
        (conv("", 6, (12, 2, 3), group=3, strides=[2], dilations=[3], pads=[1, 1]), (2, 4), (9, 20)),
        (transposed("", 6, (6, 4, 4), group=3, strides=[2], pads=[1, 1]), (2, 4), (2, 5)),
    ],
)
def test_a_region_needs_only_its_groups_and_windows(case, channels, columns):
    needed = load(case).input_regions({"out0": np.s_[1:2, 5:7, 5:8]}, {"n": 2, "w": 40})
    assert needed["in0"] == (slice(1, 2), slice(*channels), slice(*columns))
