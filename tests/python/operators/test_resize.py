"""Operators that sample an image between its pixels."""

import numpy as np
import pytest

import lamina
from operator_table import Case, f16, f32, feed, i32, table, u8

ALIGNMENTS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
IMAGE = f32("n", "c", "h", "w")


def resize(x, *, roi=None, scales=None, to=None, align="half_pixel", options=None, **attrs):
    name = "-".join([align, *map(str, attrs.values())])
    attrs["coordinate_transformation_mode"] = align
    # ONNX Runtime keeps the older meaning in every opset.
    version = {"opset": 18} if align == "align_corners" and scales is not None else {}
    return Case("Resize", x, roi, scales, to, attrs=attrs, id=name, **version, **(options or {}))


test_nearest = table(
    [
        *(
            resize(IMAGE, scales=[1, 1, 2, 2.5], align=align, nearest_mode=rounding)
            for align in ALIGNMENTS
            for rounding in ROUNDINGS
        ),
        *(resize(IMAGE, to=[5, 4], axes=[-1, 2], align=align) for align in ALIGNMENTS),
        resize(u8("n", "h", "w", 3), scales=[1, 3, 0.5, 1.0]),
        resize(i32("w"), scales=[0.7], options={"sizes": [{"w": 10}, {"w": 30}], "unknown_dims": True}),
        resize(IMAGE, scales=[2, 2, 2, 2.0]),
        resize(IMAGE, scales=[1, 1, 1, 1.0]),
        resize(f32(1, 2, 4, 5), scales=feed([1, 1, 1.7, 2]), options={"unknown_dims": True}),
        resize(f32(1, 2, 4, 5), to=feed([1, 2, 9, 3]), options={"unknown_dims": True}),
        Case("Resize", IMAGE, np.float32([]), np.float32([]), [2, 7, 3, 8], opset=11, sizes={"n": 2}),
    ]
)

test_interpolation = table(
    [
        *(
            resize(f32(2, 3, "h", "w"), mode=mode, align=align, **size)
            for mode in ("linear", "cubic")
            for align in ALIGNMENTS
            for size in ({"scales": [1, 1, 2, 2.5]}, {"to": [2, 3, 4, 17]})
        ),
        resize(
            IMAGE, scales=[1, 1, 2, 2.0], mode="linear", options={"sizes": [{"c": 35}, {"c": 600, "w": 12}]}
        ),
        resize(f32(1, 1, 2, "w"), scales=[1, 1, 2, 1.5], mode="linear", options={"sizes": {"w": 9000}}),
        resize(f32("n", "h", "w", 3), scales=[1, 2, 3, 1.0], mode="linear"),
        resize(f32(1, 2, "d", "h", "w"), scales=[1, 1, 2, 1.5, 3], mode="linear"),
        resize(f32(1, 2, "h", "w"), scales=[1, 1, 3, 1.0], mode="linear"),
        resize(f32(1, 2, 6, 7), scales=[1, 1, 2, 0.8], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
        resize(f16(1, 2, 5, 4), scales=[1, 1, 2, 2.0], mode="linear", options={"reference": "onnx"}),
        resize(u8(1, 2, 5, 4, hi=256), scales=[1, 1, 2, 2.0], mode="cubic", options={"reference": "onnx"}),
        *(
            resize(f32(1, 2, 23, 17), to=[1, 2, 5, 20], mode=mode, antialias=1, exclude_outside=exclude)
            for mode in ("linear", "cubic")
            for exclude in (0, 1)
        ),
        *(
            resize(IMAGE, to=[8, 6], axes=[2, 3], mode="linear", keep_aspect_ratio_policy=policy)
            for policy in ("not_larger", "not_smaller")
        ),
        Case(
            's = Shape<start = 2>(z)  y = Resize<mode = "linear", axes = [2, 3]>(x, , , s)',
            x=f32(1, 3, "h", "w"),
            z=f32(1, 1, "a", "b"),
        ),
    ]
)

test_crop = table(
    resize(
        f32(1, 2, 9, 8),
        roi=roi,
        to=[1, 2, 5, 7],
        align="tf_crop_and_resize",
        mode=mode,
        extrapolation_value=9.0,
    )
    for mode in ("nearest", "linear")
    for roi in (
        [0, 0, 0.3, 0.1, 1, 1, 0.8, 0.6],
        [0, 0, -0.3, 0.4, 1, 1, 0.8, 1.7],
        [0, 0, 0.9, 1.2, 1, 1, 0.1, 0.2],
        feed([0, 0, 0.3, -0.1, 1, 1, 0.8, 0.6]),
    )
)

test_grid_sample = table(
    [
        *(
            Case(
                "GridSample",
                f32("n", "c", 5, 6),
                f32("n", "h", "w", 2),
                attrs={"mode": mode, "padding_mode": outside, "align_corners": corners},
                sizes={"c": 11},
                id=f"{mode}-{outside}-{corners}",
            )
            for mode in ("nearest", "linear", "cubic")
            for outside in ("zeros", "border", "reflection")
            for corners in (0, 1)
        ),
        Case("GridSample", f32(2, 3, 4, 5, 6), f32(2, "d", 3, 2, 3, lo=-1.2, hi=1.2)),
        Case("GridSample", f32(1, 2, "h", "w"), f32(1, 3, 4, 2), attrs={"mode": "bilinear"}, opset=16),
    ]
)


@pytest.mark.parametrize(
    ("opset", "producer", "last"), [(18, "", 4), (19, "", 1 + 3 / 1.4), (19, "pytorch", 4)]
)
def test_aligned_corners_with_a_fractional_length(opset, producer, last):
    attrs = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    proto = Case("Resize", f32(4), None, [0.6], attrs=attrs, opset=opset).build()[0]
    proto.producer_name = producer
    result = lamina.load(proto.SerializeToString()).run({"in0": np.float32([1, 2, 3, 4])})["out0"]
    np.testing.assert_allclose(result, [1, last], 1e-6)
