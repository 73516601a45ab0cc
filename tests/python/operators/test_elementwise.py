"""Elementwise operators, and what inference knows of the sizes that pass through them."""

import math

import numpy as np
import pytest

import lamina
from operator_table import Case, bf16, boolean, const, f16, f32, f64, feed, i8, i32, i64, table, u8, u32, u64

WIDE = [{"n": 3, "m": 37}, {"n": 70, "m": 300}]
SPECIAL = np.array(
    [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -0.5, 1.5, 2.5, -1, 1e-30, 200, -200, 3e9], np.float32
)

FUNCTIONS = {
    **dict.fromkeys(
        [
            "Abs",
            "Neg",
            "Sign",
            "Floor",
            "Ceil",
            "Round",
            "Exp",
            "Erf",
            "Sin",
            "Cos",
            "Atan",
            "Sinh",
            "Cosh",
            "Asinh",
        ],
        (-6, 6),
    ),
    **dict.fromkeys(["Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Mish"], (-9, 9)),
    **dict.fromkeys(["HardSwish", "HardSigmoid"], (-9, 9)),
    **dict.fromkeys(["Gelu", "Elu", "Selu", "Celu", "LeakyRelu", "ThresholdedRelu", "Shrink"], (-6, 6)),
    **dict.fromkeys(["Sqrt", "Reciprocal", "Log", "Acosh"], (1, 50)),
    **dict.fromkeys(["Tan", "Asin", "Acos", "Atanh"], (-0.95, 0.95)),
}

# onnx.reference has only float32's precision for these.
EXACT = {
    "Gelu": lambda x: (x * np.vectorize(math.erfc, "d")(-x / math.sqrt(2)) / 2).astype(x.dtype),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}

test_functions = table(
    [
        *(Case(op, f32("n", "m", lo=lo, hi=hi), sizes=WIDE) for op, (lo, hi) in FUNCTIONS.items()),
        *(
            Case(
                op,
                kind("n", 5, lo=lo, hi=hi),
                reference=EXACT.get(op, "onnx"),
                rtol=1e-6 if kind is f64 else None,
            )
            for op, (lo, hi) in FUNCTIONS.items()
            for kind in (f64, f16)
            if op != "Celu"
        ),
        *(Case(op, kind("n", "m")) for op in ("Abs", "Neg", "Sign", "Relu") for kind in (i8, i32)),
        *(
            Case(op, feed(SPECIAL), reference="onnx")
            for op in [
                "Abs",
                "Floor",
                "Ceil",
                "Round",
                "Exp",
                "Log",
                "Sqrt",
                "Erf",
                "Sin",
                "Cos",
                "Tanh",
                "Relu",
                "Sigmoid",
                "IsNaN",
                "IsInf",
            ]
        ),
        *(
            Case("IsInf", feed(SPECIAL), attrs={"detect_negative": negative, "detect_positive": positive})
            for negative, positive in [(0, 0), (0, 1), (1, 0)]
        ),
        Case("Not", boolean("n", "m")),
        Case("BitwiseNot", u8("n", "m")),
        Case("Gelu", f32("n", "m", lo=-6, hi=6), attrs={"approximate": "tanh"}),
        Case(
            "Swish",
            f32("n", "m"),
            attrs={"alpha": 1.7},
            opset=24,
            reference=lambda x: x / (1 + np.exp(-1.7 * x)),
        ),
        Case("Selu", f32("n"), attrs={"alpha": 0.7, "gamma": 2.0}),
        Case("Celu", f32("n"), attrs={"alpha": 0.4}),
        Case("HardSigmoid", f32("n"), attrs={"alpha": 0.9, "beta": 0.1}),
        Case("Shrink", f32("n", "m"), attrs={"lambd": 1.0, "bias": 0.25}),
    ]
)

BROADCASTS = [
    (("n", "m"), ("n", "m")),
    (("n", "m"), ()),
    ((1,), ("n", "m")),
    (("n", 1), ("m",)),
    (("n", "m", 3), (3,)),
    (("n", "m", 3), ("n", "m", 1)),
    (("n", 20, "m", 2), (20, 1, 1)),
]
COMPARISONS = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]


def halves(rng, shape):
    return rng.integers(-3, 4, shape) / 2


def nonzero(rng, shape):
    return rng.choice([-7, -3, -1, 1, 2, 5], shape)


test_operations = table(
    [
        *(Case("Sub", f32(*a), f32(*b), sizes=WIDE) for a, b in BROADCASTS),
        *(Case("Less", i32(*a), i32(*b), sizes=WIDE) for a, b in BROADCASTS),
        Case("Add", f32("n", 3), f32("m", 3), sizes=[{"n": 4, "m": 4}, {"n": 1, "m": 5}]),
        Case("t = Transpose(x)  y = Add(t, z)", x=f32("n", "m"), z=f32("m", "n"), sizes=WIDE),
        Case("t = Transpose(x)  y = Add(t, x)", x=f32("n", "n"), sizes={"n": 70}),
        *(
            Case(op, kind("n", "m"), kind("m", values=nonzero))
            for op in ("Add", "Sub", "Mul", "Div", "Min", "Max")
            for kind in (f32, f64, f16, i32, i64)
        ),
        Case("Mul", bf16("n", "m"), bf16("m"), reference=np.multiply),
        Case("Mul", i8("n", "m", lo=-128, hi=127), i8("m", lo=-128, hi=127), reference=np.multiply),
        Case("Sub", u64("n", "m"), u64("m"), reference=np.subtract),
        Case("Add", feed([2**63 - 1]), feed([5]), reference=np.add),
        Case("Div", feed([-(2**63), 7]), const([-1, -2]), reference=lambda a, b: np.array([-(2**63), -3])),
        Case("Max", feed(SPECIAL), feed(SPECIAL[:, None]), reference=np.maximum),
        Case("Min", feed(SPECIAL, np.float64), feed(SPECIAL[:, None], np.float64), reference=np.minimum),
        *(
            Case("Mod", kind("n", "m"), kind("m", values=nonzero), attrs={"fmod": fmod})
            for kind, fmod in [(i32, 0), (i64, 1), (i8, 0), (f32, 1), (f64, 1)]
        ),
        *(
            Case(op, kind("n", "m", values=halves), kind("m", values=halves), sizes=WIDE)
            for op in COMPARISONS
            for kind in (f32, f64, i64)
        ),
        *(Case(op, boolean("n", "m"), boolean("n", 1)) for op in ("And", "Or", "Xor", "Equal")),
        *(Case(op, i32("n", "m"), i32("m")) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
        *(
            Case("BitShift", u8("n", "m"), u8("m", hi=8), attrs={"direction": way})
            for way in ("LEFT", "RIGHT")
        ),
        Case(
            "BitShift", u64("n"), u64("n", lo=60, hi=70), attrs={"direction": "LEFT"}, reference=np.left_shift
        ),
        *(Case(op, f32("n", 1), f32("m"), f32("n", "m"), f32()) for op in ("Sum", "Mean", "Min", "Max")),
        *(Case(op, f32("n", "m")) for op in ("Sum", "Mean", "Max")),
        Case("t = Neg(x)  y = Sum(t, z, t)", x=f32("n"), z=f32("n")),
        *(Case("Pow", f32("n", "m", lo=0.1), power) for power in (2.0, 3.0, 0.5, -1.0, 1.7, 2, [[[2.0]]])),
        Case("Pow", f32("n", "m"), i64("m", lo=0, hi=5)),
        Case("Pow", i64("n", "m"), i32("m", lo=0, hi=5)),
        Case("Pow", i32("n", lo=1, hi=9), const(1.5)),
        Case("PRelu", f32("n", 5, "h", "w"), const(f32(5, 1, 1))),
        Case("PRelu", f32("n", "m"), f32("m")),
        *(
            Case("Where", boolean("n", "m"), kind("m"), kind("n", 1), sizes=WIDE)
            for kind in (f32, i64, u8, f16)
        ),
        Case("Where", boolean("n", 1), f32(), f32("n", "m"), sizes=WIDE),
        Case("Clip", f32("n", "m"), -0.5, 1.0),
        Case("Clip", f32("n", "m"), None, 1.0),
        Case("Clip", f32("n", "m"), 1.0, -1.0),
        Case("Clip", f32("n", "m"), f32(hi=0), f32(lo=0)),
        Case("Clip", i64("n", "m"), -3),
        Case("Clip", f64("n", "m")),
    ]
)

KINDS = {1: f32, 2: u8, 3: i8, 6: i32, 7: i64, 9: boolean, 10: f16, 11: f64, 12: u32, 13: u64, 16: bf16}

test_casts = table(
    [
        *(
            Case(
                "Cast",
                kind("n", 5, lo=0, hi=2 if kind is boolean else 100),
                attrs={"to": to},
                reference="onnx",
            )
            for kind in (f32, f16, f64, i64, u8, boolean)
            for to in KINDS
        ),
        *(Case("Cast", kind("n", 5), attrs={"to": 1}, reference="onnx") for kind in KINDS.values()),
        Case("Cast", f32("n", "m", lo=-9, hi=9), attrs={"to": 6}, sizes=WIDE),
        Case("Cast", i64("n", lo=-9999, hi=9999), attrs={"to": 3}),
        Case(
            "Cast",
            feed([1 + 2**-11 + 2**-40], np.float64),
            attrs={"to": 10},
            reference=np.float16,
            rtol=0,
            atol=0,
        ),
        Case("CastLike", f32("n", "m"), i32("k")),
    ]
)


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_integer_division_by_zero_is_refused(op):
    model, _ = Case(op, a=i32(2), b=i32(2)).build()
    with pytest.raises(lamina.InputError, match="divided by zero"):
        lamina.load(model.SerializeToString()).run({"a": np.int32([1, 2]), "b": np.int32([1, 0])})


def size_formula(nodes, **constants):
    """Computes `v` from the length `n` of an input (`f` as a float), and gives the result `v` elements."""
    return Case(
        f"n = Shape(x)  f = Cast<to=1>(n)  {nodes}  k = Cast<to=7>(v)  y = ConstantOfShape(k)",
        x=f32("size"),
        **constants,
    )


def check_size_formula(case, expected, sizes):
    """Returns whether the size is known at load. Either way it must be right."""
    encoded = case.build()[0].SerializeToString()
    (formula,) = lamina.infer_shapes(encoded)["values"]["y"]["shape"] or ["_"]
    known = "_" not in str(formula)
    model = lamina.load(encoded, threads=1)
    for size in sizes:
        wanted = int(expected(np.float32(size)))
        if known:
            assert eval(str(formula), {"size": size}) == wanted, f"{formula} at {size}"
        if size % 97 < 2:
            assert model.run({"x": np.zeros(size, np.float32)})["y"].shape == (wanted,)
    return known


ROUNDINGS = {"Floor": np.floor, "Ceil": np.ceil, "Round": np.round, "Identity": np.trunc}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("op", ["Mul", "Div"])
def test_sizes_round_as_floats_do(op, rounding):
    apply = np.multiply if op == "Mul" else np.divide
    known = set()
    for factor in [
        0.5,
        0.75,
        2,
        3,
        7,
        14,
        0.1,
        0.3,
        0.6,
        0.7,
        0.9,
        1.1,
        1.2,
        1 / 3,
        2 / 3,
        1 / 7,
        1 / 41,
        2**0.5,
    ]:
        case = size_formula(f"t = {op}(f, c)  v = {rounding}(t)", c=float(factor))
        if check_size_formula(
            case, lambda f, c=factor: ROUNDINGS[rounding](apply(f, np.float32(c))), range(700)
        ):
            known.add(factor)
    assert known >= {0.5, 0.75, 2, 3, 7, 14} | (set() if rounding == "Round" else {0.7, 0.1})


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("t = Div(f, seven)  u = Ceil(t)  v = Mul(u, seven)", lambda n: np.ceil(n / 7) * 7),
        ("t = Mul(f, half)  u = Add(t, half)  v = Floor(u)", lambda n: (n + 1) // 2),
        ("t = Pow(f, two)  u = Min(t, seven)  v = Max(u, half)", lambda n: max(min(n * n, 7), 0.5)),
        ("t = Sub(three, n)  u = Div(t, three)  v = Abs(u)", lambda n: abs(np.trunc((3 - n) / 3))),
        ("t = Neg(n)  v = Mod(t, three)", lambda n: -n % 3),
        ("t = Neg(n)  u = Mod<fmod=1>(t, three)  v = Add(u, three)", lambda n: 3 - n % 3),
        ("t = Cast<to=6>(n)  v = Add(t, t)", lambda n: 2 * n),
        ("v = Clip(n, three, nine)", lambda n: min(max(n, 3), 9)),
        (
            "a = Less(n, nine)  b = Equal(n, three)  c = Not(b)  d = And(a, c)  v = Where(d, n, nine)",
            lambda n: n if n < 9 and n != 3 else 9,
        ),
        ("t = Add(n, pair)  v = ReduceSum(t)", lambda n: 2 * n + 3),
        ("t = Add(n, pair)  u = ReduceMin(t)  w = ReduceProd(pair)  v = Mul(u, w)", lambda n: 2 * n + 2),
    ],
)
def test_size_arithmetic_is_known_at_load(nodes, expected):
    case = size_formula(nodes, seven=7.0, half=0.5, two=2.0, three=3, nine=9, pair=[1, 2])
    assert check_size_formula(case, expected, range(200))


def test_sizes_beyond_an_assumption_still_round_and_wrap():
    for nodes, size, wanted in [("v = Sub(f, big)", 2**24 + 1, 0), ("v = Cast<to=2>(n)", 300, 44)]:
        model = lamina.load(size_formula(nodes, big=float(2**24)).build()[0].SerializeToString())
        assert model.run({"x": np.broadcast_to(np.float32(0), size)})["y"].shape == (wanted,)


def test_extremes_pass_through_arithmetic():
    nodes = """n = Size(x)  r = Range(zero, n, one)  s = Mul(r, minus)  t = Sub(one, s)
        i = Cast<to=6>(t)  y = Gather(rows, i)"""
    proto, _ = Case(nodes, x=f32("size"), zero=0, one=1, minus=-2, rows=const(f32(10))).build()
    document = lamina.infer_shapes(proto.SerializeToString())
    largest = document["symbols"]["size"]["max"] or 99
    valid = [n for n in range(1, largest + 1) if all(eval(rule, {"size": n}) for rule in document["rules"])]
    assert valid == [1, 2, 3, 4, 5]


test_fused_chains = table(
    [
        Case(
            "p = Mul(x, row)  q = Tanh(p)  r = Sub(q, column)  y = Max(r, p)",
            x=f32("n", "h", "w"),
            row=f32("w"),
            column=f32("h", 1),
            sizes=[{}, {"h": 70, "w": 3}, {"h": 2, "w": 1100}],
        ),
        Case("p = Abs(x)  q = Less(p, z)  y = Where(q, x, z)", x=f32("n", "w"), z=f32("n", "w")),
    ]
)
