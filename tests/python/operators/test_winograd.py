"""The 3x3 convolutions that run by Winograd's algorithm."""

import numpy as np
import pytest

import lamina
from operator_table import Case, const, f32, table

SIZES = [{"n": 2, "h": 9, "w": 17}, {"n": 1, "h": 40, "w": 45}]


def conv(id, inputs, outputs, image=("n", "h", "w"), sizes=SIZES, **attrs):
    return Case(
        "Conv",
        f32(image[0], inputs, *image[1:]),
        const(f32(outputs, inputs, 3, 3, lo=-0.1, hi=0.1)),
        const(f32(outputs)),
        attrs={"pads": [1, 1, 1, 1], **attrs},
        sizes=sizes,
        atol=5e-5,
        id=id,
    )


def fused(activation, function, slopes=None, **attrs):
    def reference(x, w, bias, residual, *slope):
        padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
        height, width = x.shape[2:]
        y = sum(
            np.einsum("nchw,mc->nmhw", padded[:, :, i : i + height, j : j + width], w[:, :, i, j])
            for i, j in np.ndindex(3, 3)
        )
        return function(y + bias[:, None, None] + residual, *slope).astype(np.float32)

    return Case(
        "lamina.FusedConv",
        f32("n", 24, "h", "w"),
        const(f32(35, 24, 3, 3, lo=-0.1, hi=0.1)),
        const(f32(35)),
        f32("n", 35, "h", "w"),
        *([f32(slopes)] if slopes else []),
        attrs={"pads": [1, 1, 1, 1], "activation": activation, **attrs},
        sizes=SIZES,
        reference=reference,
        refuses={"h=0": "the window does not fit", "w=0": "the window does not fit"},
        atol=5e-5,
        id=f"{activation}-{slopes}" if slopes else activation,
    )


def prelu(y, slope):
    return np.where(y < 0, y * slope[:, None, None], y)


CASES = [
    conv("whole-panels", 32, 64),
    conv("odd-channels", 37, 83),
    conv("few-outputs", 64, 12),
    conv("unpadded", 16, 16, pads=[0, 0, 0, 0]),
    conv("uneven-pads", 16, 16, pads=[3, 0, 1, 5]),
    conv("dilated", 20, 24, dilations=[2, 3], pads=[2, 3, 2, 3]),
    conv("two-rows", 40, 52, image=("n", 2, "w"), sizes=[{"n": 3, "w": 45}]),
    fused("Relu", lambda y: np.maximum(y, 0)),
    fused("LeakyRelu", lambda y: np.where(y < 0, y / 4, y), activation_alpha=0.25),
    fused("Tanh", np.tanh),
    fused("PRelu", prelu, slopes=1),
    fused("PRelu", prelu, slopes=35),
]

test_winograd = table(CASES)


def growth(case, sizes, **options):
    """The size of the packed filter over that of the direct one, which deterministic mode keeps."""
    model = case.build()[0].SerializeToString()
    packed, direct = (
        lamina.load(model, deterministic=deterministic, **options).plan(sizes)["weight_bytes"]
        for deterministic in (False, True)
    )
    return packed / direct


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_the_rows_above_use_a_transformed_filter(case):
    assert growth(case, case.sizes[0]) > 1.7


@pytest.mark.parametrize(("heights", "points"), [((1, 2), 16), ((1, 4096), 36)])
def test_the_form_follows_the_ranges_of_the_dims(heights, points):
    sizes = {"n": 1, "h": 2, "w": 2}
    assert growth(conv("", 64, 64), sizes, dims={"h": heights}) == pytest.approx(points / 9, 0.01)


@pytest.mark.parametrize(("stride", "points"), [(4, 36), (128, 9)])
def test_the_form_follows_the_downsampling(stride, points):
    case = Case(
        f"p = MaxPool<kernel_shape=[1, 1], strides=[{stride}, {stride}]>(x)"
        "y = Conv<pads=[1, 1, 1, 1]>(p, filter)",
        x=f32("n", 128, "h", "w"),
        filter=const(f32(128, 128, 3, 3)),
    )
    assert growth(case, SIZES[0]) == pytest.approx(points / 9)
