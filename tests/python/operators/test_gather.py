"""Operators that read or write where indices say, or that choose elements by position or value."""

import numpy as np

from operator_table import Case, boolean, const, f16, f32, f64, feed, i8, i32, i64, table, u8

test_gather = table(
    [
        Case("Gather", const(f32(50, 33)), i64("b", "s", lo=-50, hi=50)),
        Case("Gather", f32("n", "m", 3), i32("k", 2, lo="-m", hi="m"), attrs={"axis": 1}),
        Case("Gather", u8("n", "m"), i64("k", lo=0, hi="m"), attrs={"axis": -1}),
        Case("Gather", f64("n", 3), i64(lo=0, hi="n")),
        Case("Gather", f32("n", "m"), [[2, -1], [0, 0]]),
        *(Case("Gather", f32("n", "m", 2), index, attrs={"axis": 1}) for index in (0, 2, -1, [-2], [[1]])),
        Case("s = Size(z)  y = Gather(x, s)", x=f32("n", 2), z=f32("m"), sizes={"n": 6, "m": 4}),
        Case(
            "s = Size(z)  positions = Range(zero, s, one)  y = Gather(rows, positions)",
            z=f32("seq"),
            rows=const(f32(8, 5)),
            zero=0,
            one=1,
            sizes=[{"seq": 3}, {"seq": 8}],
        ),
        Case("s = Shape(x)  t = Gather(s, order)  y = ConstantOfShape(t)", x=f32("a", "b"), order=[1, -2, 1]),
        Case("GatherElements", f32("n", "m"), i64("n", "k", lo="-m", hi="m"), attrs={"axis": 1}),
        Case("GatherElements", f16(4, 5, 6), i32("k", 3, 6, lo=0, hi=4)),
        Case("GatherND", f32(4, 5, "c"), i64("k", 2, lo=-4, hi=4)),
        Case("GatherND", i8(4, 5), i64(2, lo=0, hi=4)),
        Case("GatherND", f32("b", 5, 3), i64("b", "k", 1, lo=0, hi=5), attrs={"batch_dims": 1}),
    ]
)


def distinct_rows(rng, shape):
    return rng.permutation(9)[: shape[0]]


test_scatter = table(
    [
        Case("ScatterND", f32(9, "c"), i64("k", 1, values=distinct_rows), f32("k", "c")),
        Case("ScatterND", boolean(3, 4), [[0, -1], [2, 1]], boolean(2)),
        Case("ScatterElements", f32("n", 5), i64("n", 2, lo=-5, hi=5), f32("n", 2), attrs={"axis": 1}),
        Case("ScatterElements", i64(4, 6), i32("k", 3, lo=0, hi=4), i64("k", 3)),
        *(
            case
            for attrs in ({"reduction": name} for name in ("add", "mul", "max", "min"))
            for case in (
                Case("ScatterND", f32(3, 4, "c"), i64("k", 2, 2, lo=0, hi=3), f32("k", 2, "c"), attrs=attrs),
                Case("ScatterElements", i32(3, "c"), i64("k", "c", lo=0, hi=3), i32("k", "c"), attrs=attrs),
            )
        ),
        Case(
            "s = Shape(x)  u = Shape(z)  t = ScatterND(s, at, u)  y = ConstantOfShape(t)",
            x=f32("a", "b"),
            z=f32("c"),
            at=[[1]],
        ),
    ]
)

test_select = table(
    [
        Case("Trilu", f32("b", "n", "m")),
        *(Case("Trilu", i64("n", "m"), k, attrs={"upper": upper}) for upper in (0, 1) for k in (-2, 1, 40)),
        Case("Trilu", boolean(2, "n", "n"), feed(-1), attrs={"upper": 0}),
        Case("OneHot", i64("n", "m", lo=-7, hi=7), 5, [0.5, 2.0]),
        Case("OneHot", f32("n", 2, lo=0, hi=4), 4.0, f32(2), attrs={"axis": 1}),
        Case("OneHot", i64("n", lo=0, hi=3), feed([3]), [0, 1], attrs={"axis": 0}, unknown_dims=True),
        Case("ReverseSequence", f32("t", "b", 2), i64("b", lo=0, hi="t+1")),
        Case(
            "ReverseSequence", u8("b", "t"), i64("b", lo=0, hi="t+1"), attrs={"batch_axis": 0, "time_axis": 1}
        ),
        Case("TopK", f32("n", "m"), [3], outputs=2, sizes=[{"m": 300}, {"m": 3}]),
        Case("TopK", i64("m", "n", 2), [5], attrs={"axis": 0, "largest": 0}, outputs=2, sizes={"m": 200}),
        Case("TopK", f64(2, 9), feed([4]), outputs=2, unknown_dims=True),
        Case("TopK", f32(2, 9), [0], outputs=2),
        Case("TopK", feed(np.float32([0, -np.inf, -0.0, np.inf, -1, 0])), [6], outputs=2),
        Case("k = Shape(z)  v, i = TopK(x, k)", x=f32(2, "m"), z=f32("k0"), sizes={"m": 9, "k0": 4}),
    ]
)
