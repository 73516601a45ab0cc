"""Operators that make a tensor out of sizes."""

import numpy as np

from operator_table import Case, f32, feed, i64, table

test_shape = table(
    [
        Case("Shape", f32("n", 3, "w")),
        Case("Shape", f32()),
        *(
            Case("Shape", f32("n", 3, "w"), attrs={"start": start, "end": end})
            for start, end in [(1, 9), (-9, -1), (2, 1)]
        ),
        Case("Size", f32("n", 3, "w")),
        Case("Size", i64()),
    ]
)

test_constant_of_shape = table(
    [
        Case("ConstantOfShape", [2, 3]),
        Case("ConstantOfShape", [], attrs={"value": np.int32([7])}),
        Case("ConstantOfShape", [50, 41], attrs={"value": np.array([True])}),
        Case("ConstantOfShape", feed([2, 0, 3]), unknown_dims=True),
        Case("s = Shape(x)  y = ConstantOfShape<value = float[1] {-1.5}>(s)", x=f32("n", "w")),
        Case(
            "s = Shape(x)  r = Shape(s)  twos = ConstantOfShape<value = int64[1] {2}>(r)  y = Tile(x, twos)",
            x=f32("n", "w"),
        ),
    ]
)

test_range = table(
    [
        Case("Range", 3, 2000, 1),
        Case("Range", np.int16(10), np.int16(-3), np.int16(-4)),
        Case("Range", 5, 1, 1),
        Case("Range", 0.0, 0.3, 0.1),
        Case("Range", np.float64(1), np.float64(-2), np.float64(-0.7)),
        Case("Range", feed(2), feed(-9), feed(-3), unknown_dims=True),
        Case("Range", feed(0.5), feed(4.0), 0.75, unknown_dims=True),
        Case("a = Size(x)  b = Size(z)  y = Range(a, b, step)", x=f32("m"), z=f32("n"), step=3),
        Case("a = Size(x)  y = Range(a, end, step)", x=f32("n"), end=-1, step=-2),
        Case("a = Size(x)  y = Range(zero, end, a)", x=f32("n"), zero=0, end=20),
        Case("a = Size(x)  b = Cast<to = 1>(a)  y = Range(start, b, step)", x=f32("n"), start=0.5, step=0.25),
        Case(
            "a = Size(x)  b = Add(a, two)  s = Range(a, b, one)  y = ConstantOfShape(s)",
            x=f32("n"),
            one=1,
            two=2,
        ),
    ]
)

test_eye_like = table(
    [
        Case("EyeLike", f32("n", "m")),
        Case("EyeLike", f32("n", "m"), attrs={"k": 2, "dtype": 7}),
        Case("EyeLike", i64(4, 3), attrs={"k": -1}),
    ]
)
