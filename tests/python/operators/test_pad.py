"""Operators that place copies of their inputs in a larger tensor."""

import numpy as np

from operator_table import Case, boolean, const, f16, f32, feed, i64, table, u8

test_concat = table(
    [
        Case("Concat", f32("n", "a", "h", "w"), f32("n", "b", "h", "w"), attrs={"axis": 1}),
        Case("Concat", u8(3, "a"), u8(3, 0), const(u8(3, 4)), u8(3, "b"), attrs={"axis": -1}),
        Case("Concat", i64("n"), attrs={"axis": 0}),
        Case("Concat", *(f32(1 + index % 3, "n") for index in range(40)), attrs={"axis": 0}),
        Case("y = Concat<axis = 0>(x, x, x)", x=f16("n", 3)),
    ]
)

test_tile = table(
    [
        Case("Tile", f32("n", "h", "w"), [2, 1, 5]),
        Case("Tile", f32("n", 1, 3, 1), [1, 4, 1, 0]),
        Case("s = Shape(z)  y = Tile(x, s)", x=f32(1, 1), z=f32("a", "b")),
        Case("Tile", boolean("n", 2), [0, 3]),
        Case("Tile", f32(2, 3), feed([3, 2]), unknown_dims=True),
        Case("s = Shape(z)  y = Tile(x, s)", x=i64("n", 2), z=f32("a", "b")),
        Case("s = Shape(x)  t = Tile(s, twice)  y = ConstantOfShape(t)", x=f32("a", "b"), twice=[2]),
    ]
)


def numpy_pad(mode):
    return lambda x, pads: np.pad(x, pads.reshape(2, -1).T, mode)


MODES = ("constant", "edge", "reflect", "wrap")

test_pad = table(
    [
        *(
            Case(
                "Pad", f32("n", "c", "h", "w"), pads, attrs={"mode": mode}, reference=numpy_pad(mode), id=mode
            )
            for mode in MODES
            for pads in ([0, 0, 1, 2, 0, 0, 3, 0], [0, 1, 0, 23, 0, 0, 0, 17])
        ),
        *(Case("Pad", f32(7, 8), [-2, 3, 2, -1], attrs={"mode": mode}, id=f"crop-{mode}") for mode in MODES),
        *(Case("Pad", f32(7, 8), [-2, 0, -1, -3], attrs={"mode": mode}, id=f"cut-{mode}") for mode in MODES),
        Case("Pad", f32(5), [-7, 4]),
        Case("Pad", f32("n", "w"), [1, 2], 1.5, [-1]),
        Case("Pad", i64("n", "w"), [1, 0, 0, 2], i64()),
        Case("Pad", u8(3, 4), feed([1, -1, 2, 3]), np.uint8(7), unknown_dims=True),
        Case("s = Shape(z)  p = Concat<axis = 0>(s, s)  y = Pad(x, p)", x=f32("n"), z=f32("m")),
        Case("s = Shape(x)  t = Pad(s, p, two)  y = ConstantOfShape(t)", x=f32("a", "b"), p=[1, 0], two=2),
    ]
)
