"""Operators that readdress their input: reshapes, transposes, slices, and what is lowered to them."""

import numpy as np

from operator_table import Case, boolean, const, f16, f32, f64, feed, i8, i64, table

INT64_MAX, INT64_MIN, INT32_MAX = 2**63 - 1, -(2**63), 2**31 - 1

test_identity = table(
    [
        Case("Identity", f32("n", 3)),
        Case("Identity", i64()),
        Case("Dropout", f32("n", "c")),
        Case("Dropout", f32("n", 3), 0.5, False, outputs=2),
        Case("Dropout", f32("n", 3), 0.0, True, outputs=2),
    ]
)

test_reshape = table(
    [
        Case("Reshape", f32("n", "s", 12), [0, 0, 3, 4]),
        Case("Reshape", f32("n", "s", 3, 4), [0, 0, -1]),
        Case("Reshape", i8("n", "s", 6), [-1, 2]),
        Case("Reshape", f64("n", 1, "s", 6), [4, 1, -1], sizes={"n": 2, "s": 5}),
        Case("Reshape", f32("n", 6, 5, 4), [0, 10, 3, 4]),
        Case("Reshape", f32(1, 1), []),
        Case("Reshape", f32("n", 0), [0, 7], attrs={"allowzero": 1}),
        Case(
            "Reshape",
            f32("n", 4, 3),
            feed([0, 2, -1]),
            attrs={"allowzero": 1},
            sizes={"n": 0},
            unknown_dims=True,
        ),
        *(
            Case("Reshape", f32(2, 3, 4), feed(target), unknown_dims=True)
            for target in ([4, 3, 2], [0, -1, 2], [-1, 0, 1], [24])
        ),
        Case("Reshape", f32(0, 3, 4), feed([3, 0]), attrs={"allowzero": 1}, unknown_dims=True),
        Case("s = Shape(x)  y = Reshape(z, s)", x=f32("a", "b"), z=f32("a*b")),
        Case("s = Shape(x)  y = Reshape(z, s)", x=f32("a", "b"), z=f32("b", "a")),
        # When a is 0, the target copies z's first dim.
        Case("s = Shape(x)  y = Reshape(z, s)", x=f32("a", 2), z=f32(3, 2)),
        *(
            Case(
                "s = Shape<end = 2>(x)  t = Concat<axis = 0>(s, rest)"
                f"  y = Reshape<allowzero = {zero}>(z, t)",
                x=f32("b", "s", 1),
                z=f32("s", "b", 8),
                rest=rest,
            )
            for zero in (0, 1)
            for rest in ([2, 4], [-1, 4])
        ),
        Case("t = Transpose<perm = [0, 2, 1, 3]>(x)  y = Reshape(t, s)", x=f32("b", 3, "n", 4), s=[0, 0, 12]),
        Case("t = Relu(x)  u = Reshape(t, s)  y = Neg(u)", x=f32("n", 6, 10), s=[-1, 4, 3, 5]),
        *(Case("Flatten", f32("n", "c", 4), attrs={"axis": axis}) for axis in (0, 1, -1, 3)),
        Case("Squeeze", f32(1, "n", 1, 3), [0, -2]),
        Case("Squeeze", f32(1, 5, 1)),
        Case("Squeeze", f32("n", 1, 3), unknown_dims=True),
        Case("Unsqueeze", boolean("n", "c"), [-1, 0, 2]),
        Case("Unsqueeze", f32(), [0]),
    ]
)

test_transpose_and_expand = table(
    [
        Case("Transpose", f32("h", "w"), sizes=[{"h": 37, "w": 70}, {"h": 3, "w": 41}, {"h": 41, "w": 3}]),
        Case("Transpose", f32("n", "c", "h", "w"), attrs={"perm": [0, 2, 3, 1]}),
        Case("Transpose", f16("n", "h", "w", "c"), attrs={"perm": [0, 3, 1, 2]}),
        Case("Transpose", i64()),
        Case("Expand", f32("n", 1), [2, 1, 40]),
        Case("Expand", i8(1, "n", 3), [1]),
        Case("Expand", f32(1, 3), [0, 1]),
        Case("Expand", f32(3, 1), feed([2, 1, 4]), unknown_dims=True),
        Case("s = Shape(z)  y = Expand(x, s)", x=f32("a"), z=f32("b", "c"), sizes={"a": 4, "c": 4}),
    ]
)

BOUNDS = (INT64_MIN, -INT32_MAX, -5, -1, 0, 2, INT32_MAX, INT64_MAX)


def every_slice(step):
    """One row with an output for each pair of bounds."""
    pairs = [(a, b) for a in range(len(BOUNDS)) for b in range(len(BOUNDS))]

    def reference(x, *_):
        # Unlike NumPy, ONNX moves a start that lies before the axis onto its first element.
        return [x[max(BOUNDS[a], -len(x)) : BOUNDS[b] : step] for a, b in pairs]

    return Case(
        " ".join(f"y{a}{b} = Slice(x, b{a}, b{b}, axis, step)" for a, b in pairs),
        x=f32("n"),
        axis=[0],
        step=[step],
        **{f"b{index}": [bound] for index, bound in enumerate(BOUNDS)},
        outputs=[f"y{a}{b}" for a, b in pairs],
        sizes=[{"n": n} for n in (2, 4, 5, 6, 11)],
        reference=reference,
        id=f"step{step}",
    )


test_slice = table(
    [
        *(every_slice(step) for step in (1, 3, -1, -2, INT64_MAX, INT64_MIN)),
        Case("Slice", f32("n", "h", "w"), [1, -1], [INT64_MAX, 0], [-1, 1], [2, -3]),
        Case("Slice", i64("n", "h", "w"), np.int32([0, 1]), np.int32([2, -1])),
        *(
            Case("Slice", f32("n", 4), feed([start]), feed([end]), [0], feed([step]), unknown_dims=True)
            for start, end, step in [(1, INT64_MAX, 1), (-1, -INT64_MAX, -2), (-INT64_MAX, -1, 2), (2, 1, 1)]
        ),
        Case("Slice", f32(5, 4), [1], [3], feed([1]), unknown_dims=True),
        Case("s = Shape(z)  y = Slice(x, zero, s)", x=f32("n", 2), z=f32("m"), zero=[0]),
        Case("s = Shape(z)  t = Neg(s)  y = Slice(x, t, end)", x=f32("n"), z=f32("m"), end=[INT64_MAX]),
    ]
)

test_split = table(
    [
        Case("Split", f32("n", 5), [2, 0, 3], attrs={"axis": -1}, outputs=3),
        Case("Split", f32("n", 2), attrs={"num_outputs": 3}, outputs=3, sizes=[{"n": n} for n in (7, 6, 4)]),
        Case("Split", f32("n", 2), outputs=2, opset=13, sizes={"n": 6}),
        Case("Split", f32(6, 2), feed([1, 5]), outputs=2, unknown_dims=True),
        Case(
            "s = Shape(x)  a, b = Split(s, parts)  y = ConstantOfShape(b)", x=f32("n", "h", "w"), parts=[1, 2]
        ),
        Case("CenterCropPad", f32("h", "w", 2), [6, 4], attrs={"axes": [0, 1]}, reference="onnx"),
    ]
)

test_blocks = table(
    [
        *(
            Case("DepthToSpace", f32("n", channels, "h", "w"), attrs={"blocksize": block, "mode": mode})
            for mode in ("DCR", "CRD")
            for block, channels in [(1, 2), (2, 20), (3, 9), (3, 27)]
        ),
        Case("SpaceToDepth", f32("n", "c", "h", "w"), attrs={"blocksize": 2}, sizes={"h": 6, "w": 10}),
    ]
)


def einsum(equation, *inputs, **options):
    def reference(*arrays):
        return np.einsum(equation, *arrays)

    return Case("Einsum", *inputs, attrs={"equation": equation}, reference=reference, id=equation, **options)


test_einsum = table(
    [
        einsum("ij->ji", f32("m", "n")),
        einsum("ij->", f32("m", "n")),
        einsum("ii", f32("n", "n")),
        einsum("...ii->...i", f32("b", "n", "n")),
        einsum("iji->ji", f32("n", "m", "n")),
        einsum("i,i", f32("n"), f32("n")),
        einsum("i,j", f32("m"), f32("n")),
        einsum("ba,aC", f32("m", "k"), f32("k", "n")),
        einsum(",ij->ij", f32(), f32("m", "n")),
        einsum("bqhd, bkhd -> bhqk", f32("b", "q", 2, 4), f32("b", "k", 2, 4)),
        einsum("bhwc,hkc->bhwk", f32("b", "h", "w", 4), f32("h", "k", 4)),
        einsum("...ij,...jk", f32("a", 1, "m", 3), f32("b", 3, 2)),
        einsum("ijx,jky,kl->li", f32("m", 3, 2), f32(3, "k", 2), f32("k", 5)),
        einsum("ij,jk->ik", f32("m", 1), const(f32(4, 5))),
    ]
)
