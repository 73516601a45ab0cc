"""lamina.Attention and lamina.Rotary. test_attention_patterns.py has the graphs that become them."""

import numpy as np

from operator_table import Case, boolean, f32, table


def attention(scale=None, mask_values=None, mask_hides=None, zero_nan_rows=0):
    def reference(q, k, v, offset=None, *masks):
        k, v = (np.repeat(x, q.shape[-3] // max(x.shape[-3], 1), -3) for x in (k, v))
        scores = q.astype(np.float64) @ k.swapaxes(-1, -2) * (scale or max(q.shape[-1], 1) ** -0.5)
        for index, mask in enumerate(masks):
            if mask.dtype == bool:
                hidden = mask == bool(mask_hides and mask_hides[index])
                scores = np.where(hidden, mask_values[index] if mask_values else -np.inf, scores)
            else:
                scores = scores + mask * (mask_values[index] if mask_values else 1)
        if offset is not None:
            scores = np.where(np.tri(*scores.shape[-2:], int(offset), bool), scores, -np.inf)
        with np.errstate(invalid="ignore"):
            weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
            weights /= weights.sum(-1, keepdims=True)
        if zero_nan_rows:
            weights = np.nan_to_num(weights)
        return (weights @ v).swapaxes(-2, -3).astype(np.float32)

    return reference


def attention_case(*inputs, sizes=({}, {"s": 1, "t": 300}, {"s": 40, "t": 270}), **attrs):
    return Case(
        "lamina.Attention", *inputs, attrs=attrs, reference=attention(**attrs), sizes=sizes, atol=1e-5
    )


def rotary_case(*inputs, rotated, interleaved=0):
    def reference(x, cos, sin):
        half = rotated // 2
        a, b = (
            (np.s_[..., 0:rotated:2], np.s_[..., 1:rotated:2])
            if interleaved
            else (np.s_[..., :half], np.s_[..., half:rotated])
        )
        for_a, for_b = (a, b) if cos.shape[-1] == rotated else (..., ...)
        y = x.copy()
        y[a] = x[a] * cos[for_a] - x[b] * sin[for_a]
        y[b] = x[b] * cos[for_b] + x[a] * sin[for_b]
        return y

    return Case(
        "lamina.Rotary", *inputs, attrs={"rotated": rotated, "interleaved": interleaved}, reference=reference
    )


Q, K, V = f32("n", 6, "s", 8), f32("n", 2, "t", 8), f32("n", 2, "t", 16)

test_attention = table(
    [
        attention_case(f32("h", "s", "d"), f32("h", "t", "d"), f32("h", "t", "e")),
        attention_case(f32(2, "n", 6, "s", 8), f32(3, "t", 8), f32(2, 1, 1, "t", 5), scale=0.5),
        attention_case(Q, K, V, 2),
        attention_case(Q, K, V, -2, f32("s", "t"), zero_nan_rows=1),
        attention_case(Q, K, V, None, boolean("n", 1, 1, "t"), f32(6, "s", "t")),
        attention_case(
            Q,
            K,
            V,
            None,
            f32("s", 1),
            boolean("s", 1),
            f32(),
            boolean(6, 1, "t"),
            mask_values=[2.0, -1.0, 1.0, -3.0],
            mask_hides=[0, 0, 0, 1],
        ),
    ]
)

test_rotary = table(
    [
        rotary_case(f32("n", 2, "s", 20), f32("n", 1, "s", 20), f32("s", 20), rotated=20),
        rotary_case(f32("n", "s", 2, 23), f32("s", 1, 9), f32("s", 1, 9), rotated=18),
        rotary_case(f32("s", 40), f32("s", 36), f32("s", 36), rotated=36, interleaved=1),
        rotary_case(f32("s", 18), f32(9), f32(9), rotated=18, interleaved=1),
    ]
)
