from functools import partial

import numpy as np
import tensorflow as tf

from input_specs import f32, feed, i32, u8
from tf_fixtures.row import Row

raw = tf.raw_ops
IMAGE = f32(1, "h", "w", 2)
# Several of these put a position exactly between two pixels, where the order of the roundings decides.
SIZES = [{"h": 3, "w": 26}, {"h": 14, "w": 4}, {"h": 6, "w": 2}]
RESIZES = {"nearest": raw.ResizeNearestNeighbor, "bilinear": raw.ResizeBilinear, "bicubic": raw.ResizeBicubic}
CONVENTIONS = {"legacy": {}, "corners": {"align_corners": True}, "centers": {"half_pixel_centers": True}}
FILTERS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]
COLORS = f32("n", 4, 3, lo=0, hi=1)
TIED_COLORS = f32(30, 1, 3, values=lambda rng, shape: rng.integers(-1, 3, shape) / 2)
CROPS = {
    "boxes": f32("k", 4, lo=-0.2, hi=1.2),
    "box_ind": i32("k", lo=0, hi=2),
}
BOXES = {
    "boxes": f32("n", 4, lo=0, hi=1),
    "scores": f32("n", values=lambda rng, n: rng.integers(0, 9, n) / 8),
}
suppression = partial(Row, sizes=[{"n": 40}], unknown_dims=True, **BOXES)


def combined(name, variants, **attributes):
    return Row(
        name,
        raw.CombinedNonMaxSuppression,
        boxes=f32("b", "n", variants, 4, lo=-0.2, hi=1.2),
        scores=f32("b", "n", 3, lo=0, hi=1),
        max_output_size_per_class=3,
        max_total_size=11 if attributes else 7,
        iou_threshold=0.2,
        score_threshold=0.4,
        sizes=[{"b": 2, "n": 9}],
        **attributes,
    )


ROWS = [
    *(
        Row(f"{name}_{convention}", op, images=IMAGE, size=[7, 11], sizes=SIZES, **options)
        for name, op in RESIZES.items()
        for convention, options in CONVENTIONS.items()
    ),
    Row("area", raw.ResizeArea, images=IMAGE, size=[4, 7], sizes=SIZES),
    Row("area_corners", raw.ResizeArea, images=f32(2, 9, 4, 1), size=[4, 7], align_corners=True),
    Row("bilinear_bytes", raw.ResizeBilinear, images=u8("n", 3, 4, 3), size=[5, 1], align_corners=True),
    Row("nearest_doubled", lambda x: tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest"), i32(1, "h", 3, 2)),
    Row("fed_size", raw.ResizeBilinear, images=IMAGE, size=feed([4, 5], "int32"), unknown_dims=True),
    Row("no_size", raw.ResizeBilinear, images=IMAGE, size=feed([4, 0], "int32"), error="positive"),
    *(
        Row(
            f"scale_{name}",
            raw.ScaleAndTranslate,
            images=f32(2, 9, 4, 2),
            size=[4, 7],
            scale=feed([0.4, 1.5]),
            translation=feed([0.3, -1.0]),
            kernel_type=name,
        )
        for name in FILTERS
    ),
    Row("lanczos_aliased", lambda x: tf.image.resize(x, [4, 5], "lanczos3"), u8(1, "h", "w", 3)),
    Row("crop", raw.CropAndResize, image=f32(2, "h", "w", 3), crop_size=[3, 4], **CROPS),
    Row(
        "crop_nearest",
        raw.CropAndResize,
        image=u8(2, 5, 6, 1),
        crop_size=[1, 70],
        method="nearest",
        extrapolation_value=-1.5,
        **CROPS,
    ),
    Row(
        "crop_no_such_image",
        raw.CropAndResize,
        image=f32(0, 3, 3, 1),
        crop_size=[2, 2],
        error="image",
        **CROPS,
    ),
    Row("rgb_to_hsv", raw.RGBToHSV, images=COLORS),
    Row("rgb_to_hsv_ties", raw.RGBToHSV, images=TIED_COLORS),
    Row("hsv_to_rgb", raw.HSVToRGB, images=COLORS),
    Row("hue", raw.AdjustHue, images=TIED_COLORS, delta=-0.3),
    Row("saturation", raw.AdjustSaturation, images=COLORS, scale=1.4),
    Row("contrast", raw.AdjustContrastv2, images=f32(2, "h", 4, 3), contrast_factor=f32()),
    suppression("suppression", raw.NonMaxSuppression, max_output_size=30),
    suppression(
        "suppression_v2", raw.NonMaxSuppressionV2, max_output_size=feed(np.int32(5)), iou_threshold=0.2
    ),
    suppression(
        "suppression_v3", raw.NonMaxSuppressionV3, max_output_size=30, iou_threshold=0.0, score_threshold=0.5
    ),
    *(
        suppression(
            f"suppression_{name}",
            op,
            max_output_size=20,
            iou_threshold=0.3,
            score_threshold=0.25,
            pad_to_max_output_size=name.endswith("padded"),
            **options,
        )
        for name, op, options in [
            ("v4", raw.NonMaxSuppressionV4, {}),
            ("v4_padded", raw.NonMaxSuppressionV4, {}),
            ("v5_soft", raw.NonMaxSuppressionV5, {"soft_nms_sigma": 0.1}),
            ("v5_padded", raw.NonMaxSuppressionV5, {"soft_nms_sigma": 0.0}),
        ]
    ),
    combined("combined", 1),
    combined("combined_by_class", 3, pad_per_class=True, clip_boxes=False),
]
