"""Reductions and running totals."""

import numpy as np

from operator_table import Case, boolean, f16, f32, f64, feed, i8, i32, i64, table, u8

REDUCTIONS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
NO_MEAN = dict.fromkeys(["a=0", "b=0", "c=0"], "the mean of nothing is NaN, where ONNX Runtime gives 0")
LONG = [{"a": 2, "b": 1500, "c": 19}, {"a": 3, "b": 17, "c": 300}]


def reduction(name, kind, axes, **options):
    data = kind("a", "b", "c", lo=0.9, hi=1.1) if kind in (f16, f32, f64) else kind("a", "b", "c")
    return Case(f"Reduce{name}", data, axes, skip=NO_MEAN if name == "Mean" else None, **options)


test_reduce = table(
    [
        *(
            reduction(name, f32, axes, attrs={"keepdims": keep}, sizes=LONG, reference="onnx", rtol=1e-3)
            for name in REDUCTIONS
            for axes, keep in [([-1], 1), ([1], 0), ([0, 2], 0)]
        ),
        *(reduction(name, f64, [1], reference="onnx") for name in REDUCTIONS),
        *(reduction(name, f16, [2], reference="onnx") for name in ("Sum", "Mean", "Max")),
        *(reduction(name, i32, [1, 2]) for name in ("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare")),
        *(reduction(name, kind, [0], reference="onnx") for name in ("Max", "Min") for kind in (i8, u8, i64)),
        Case("ReduceProd", i64("a", 4), [1]),
        Case("ReduceMax", boolean("a", 2), [1]),
        Case("ReduceMin", boolean("a", 2), [0], reference=lambda x, axes: x.all(0, keepdims=True)),
        Case("ReduceSum", f32("a", "b")),
        Case("ReduceSum", f32("a", "b"), [], attrs={"keepdims": 0}),
        Case("ReduceSum", f32()),
        Case("ReduceSum", f32("a", "b"), [], attrs={"noop_with_empty_axes": 1}),
        Case("ReduceSumSquare", f32("a", "b"), attrs={"noop_with_empty_axes": 1}, reference=np.square),
        Case("ReduceSum", f32("a", "b"), feed([1]), unknown_dims=True),
        Case(
            "ReduceMax", feed([[1, np.nan, 2], [-np.inf] * 3]), [1], reference=lambda x, _: x.max(1)[:, None]
        ),
        Case(
            "ReduceLogSumExp",
            feed([[1000, 999.0], [-np.inf, -np.inf], [np.inf, 0]]),
            [1],
            reference=lambda x, axes: np.logaddexp(x[:, :1], x[:, 1:]),
        ),
        Case(
            "ReduceSum",
            f32(2_000_000, lo=1, hi=2),
            reference=lambda x: np.float32([x.sum(dtype=np.float64)]),
            rtol=2e-7,
        ),
    ]
)


def ties(rng, shape):
    return rng.integers(0, 4, shape)


test_arg = table(
    [
        *(
            Case(
                op,
                kind("a", "b", "c", values=ties),
                attrs={"axis": axis, "keepdims": axis % 2, "select_last_index": last},
                sizes=LONG,
                reference="onnx",
            )
            for op in ("ArgMax", "ArgMin")
            for kind, axis in [(f32, 1), (f32, -1), (i32, 0), (f64, 2)]
            for last in (0, 1)
        ),
        *(
            Case(op, feed([[1, np.nan, 5, np.nan]] * 4), attrs={"axis": axis}, reference="onnx")
            for op in ("ArgMax", "ArgMin")
            for axis in (0, 1)
        ),
    ]
)

test_running_totals = table(
    [
        *(
            Case("CumSum", kind("a", "b", "c"), axis, attrs={"exclusive": exclusive, "reverse": reverse})
            for kind, axis in [(f32, 1), (i64, -1), (f64, 0)]
            for exclusive in (0, 1)
            for reverse in (0, 1)
        ),
        Case("CumSum", i32("a", 2), 0, sizes={"a": 2500}),
        Case("CumProd", f32("a", "b"), 1, opset=26, reference=np.cumprod),
        Case("s = Shape(x)  t = CumSum<reverse=1>(s, axis)  y = ConstantOfShape(t)", x=f32("a", "b"), axis=0),
    ]
)

NO_WINDOW = dict.fromkeys(["h=0", "w=0"], "ONNX Runtime leaves the result of an empty image unset")

test_global_pools = table(
    [
        Case("GlobalAveragePool", f32("n", 35, "h", "w"), skip=NO_WINDOW),
        Case("GlobalMaxPool", f32("n", "c", "w"), skip=NO_WINDOW),
        *(
            Case("GlobalLpPool", f32("n", 4, "h", "w"), attrs={"p": p}, opset=21, skip=NO_WINDOW)
            for p in (1, 2, 3)
        ),
    ]
)
