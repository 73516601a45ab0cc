"""lamina.ToFormat and lamina.FromFormat, against the formats' definitions written out in NumPy."""

import math

import numpy as np
import pytest

import lamina
from operator_table import Case, boolean, const, f16, f32, feed, i8, i64, table


def blocked(x, axis, block):
    """Pads an axis with zeros, and splits it in two."""
    count = -(-x.shape[axis] // block)
    pads = [(0, count * block - size if index == axis else 0) for index, size in enumerate(x.shape)]
    return np.pad(x, pads).reshape(*x.shape[:axis], count, block, *x.shape[axis + 1 :])


def fractal_z(x, block, groups):
    rows, columns, *taps = x.shape
    rows //= groups
    bundle = min(groups, math.lcm(block // math.gcd(columns, block), 16 // math.gcd(rows, 16)))
    diagonal = np.zeros((-(-groups // bundle), bundle * rows, bundle * columns, *taps), x.dtype)
    for group in range(groups):
        index, place = divmod(group, bundle)
        own = np.s_[index, place * rows : (place + 1) * rows, place * columns : (place + 1) * columns]
        diagonal[own] = x[group * rows : (group + 1) * rows]
    parts = blocked(blocked(diagonal, 2, block), 1, 16)
    y = np.einsum("gabcd...->gc...abd" if len(taps) == 2 else "gabcdz...->gzc...abd", parts)
    return y.reshape(math.prod(y.shape[:-3]), *y.shape[-3:])


def packed(x, groups):
    panels = blocked(x.reshape(groups, x.shape[0] // groups, *x.shape[1:]), 1, 16)
    y = np.einsum("gabc...->ga...cb", panels)
    return y.reshape(*y.shape[:2], math.prod(x.shape[1:]), 16)


def to_format(x, format, block=0, groups=1):
    block = block or (32 if x.itemsize == 1 else 16)
    match format:
        case "ND":
            return x
        case "CHANNELS_LAST":
            return np.moveaxis(x, 1, -1)
        case "NC1HWC0":
            return blocked(x, 1, block).transpose(0, 1, 3, 4, 2)
        case "NDC1HWC0":
            return blocked(x, 1, block).transpose(0, 3, 1, 4, 5, 2)
        case "FRACTAL_NZ":
            return np.einsum("...abcd->...cabd", blocked(blocked(x, x.ndim - 1, block), x.ndim - 2, 16))
        case "FRACTAL_Z":
            return fractal_z(x, block, groups)
        case "PACKED":
            return packed(x, groups)
        case "PACKED_MATRIX":
            return blocked(x, x.ndim - 1, 16).swapaxes(-2, -3)
    return x.transpose([("NCHW" if x.ndim == 4 else "NCDHW").index(letter) for letter in format])


def from_format(stored, shape, **attrs):
    """Converts the elements' numbers, to see where each one lies."""
    attrs["block"] = attrs.get("block") or (32 if stored.itemsize == 1 else 16)
    numbers = to_format(np.arange(1, math.prod(shape) + 1).reshape(shape), **attrs)
    result = np.empty(math.prod(shape), stored.dtype)
    result[numbers[numbers > 0] - 1] = stored[numbers > 0]
    return result.reshape(shape)


def rows(make, shape, **attrs):
    """To the format at any size, back from it at one, and both in a row."""
    name = "-".join(map(str, [*attrs.values(), *shape]))
    names = "abcde"[: len(shape)]
    sizes = dict(zip(names, shape, strict=True))
    source = make(*(shape[:1] + tuple(names[1:]) if "groups" in attrs else names))
    stored = to_format(np.zeros(shape, source.dtype), **attrs).shape
    listed = ", ".join(f"{key} = {value!r}".replace("'", '"') for key, value in attrs.items())
    both = f"s = Shape(x)  t = lamina.ToFormat<{listed}>(x)  y = lamina.FromFormat<{listed}>(t, s)"
    options = {"sizes": sizes, "unknown_dims": "groups" in attrs}
    yield Case(
        "lamina.ToFormat",
        source,
        attrs=attrs,
        reference=lambda x: to_format(x, **attrs),
        id=f"to-{name}",
        **options,
    )
    yield Case(
        "lamina.FromFormat",
        make(*stored),
        const(shape),
        attrs=attrs,
        reference=lambda x, shape: from_format(x, shape, **attrs),
        id=f"from-{name}",
    )
    yield Case(both, x=source, reference=lambda x: x, id=f"both-{name}", **options)


test_conversion = table(
    [
        *rows(f32, (), format="ND"),
        *rows(i64, (3, 4), format="ND"),
        *(row for name in ("NCHW", "NHWC", "HWCN", "CHWN") for row in rows(f32, (2, 3, 4, 5), format=name)),
        *(
            row
            for name in ("NCDHW", "NDHWC", "DHWCN", "DHWNC")
            for row in rows(f16, (2, 3, 4, 5, 6), format=name)
        ),
        *rows(f32, (2, 5, 3), format="CHANNELS_LAST"),
        *rows(f32, (2, 37, 3, 5), format="NC1HWC0"),
        *rows(f32, (1, 32, 40, 41), format="NC1HWC0"),
        *rows(i8, (2, 38, 3, 5), format="NC1HWC0"),
        *rows(boolean, (2, 9, 3, 5), format="NC1HWC0", block=4),
        *rows(f16, (2, 19, 3, 4, 5), format="NDC1HWC0"),
        *rows(f32, (35, 50), format="FRACTAL_NZ"),
        *rows(i64, (2, 3, 17, 20), format="FRACTAL_NZ", block=8),
        *rows(f32, (35, 19, 3, 2), format="FRACTAL_Z"),
        *rows(i8, (20, 40, 2, 3, 2), format="FRACTAL_Z"),
        *rows(f32, (40, 1, 3, 3), format="FRACTAL_Z", groups=40),
        *rows(f16, (48, 4, 2, 1), format="FRACTAL_Z", groups=6),
        *rows(f32, (15, 7, 2, 2, 3), format="FRACTAL_Z", block=4, groups=3),
        *rows(f32, (21, 5, 2, 3), format="PACKED"),
        *rows(f32, (38, 5, 3), format="PACKED", groups=2),
        *rows(f32, (7, 37), format="PACKED_MATRIX"),
        Case(
            "lamina.FromFormat",
            f32(1, 2, 2, 3, 16),
            feed([1, 20, 2, 3]),
            attrs={"format": "NC1HWC0"},
            reference=lambda x, shape: from_format(x, shape, format="NC1HWC0"),
            unknown_dims=True,
        ),
    ]
)


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "message"),
    [
        ("ToFormat", [f32(2, 3)], {}, "'format' is missing"),
        ("ToFormat", [f32(2, 3)], {"format": "NZ"}, "'NZ' is not a storage format"),
        ("ToFormat", [f32(2, 3)], {"format": "NC1HWC0"}, "rank 4, not 2"),
        ("ToFormat", [f32(2, 3)], {"format": "FRACTAL_NZ", "block": -1}, "must be positive"),
        ("ToFormat", [f32(2, 3)], {"format": "FRACTAL_NZ", "block": 2**40}, "at most"),
        ("ToFormat", [f32(5, 3, 1, 1)], {"format": "FRACTAL_Z", "groups": 2}, "in 2 groups"),
        ("FromFormat", [f32(1, 1, 16, 16), [3, 17]], {"format": "FRACTAL_NZ"}, "must have the shape"),
        ("FromFormat", [f32(1, 1, 16, 16), [3, -1]], {"format": "FRACTAL_NZ"}, "negative"),
    ],
)
def test_refusals(op, operands, attrs, message):
    model, _ = Case(f"lamina.{op}", *operands, attrs=attrs).build()
    with pytest.raises(lamina.ModelError, match=message):
        lamina.load(model.SerializeToString())
