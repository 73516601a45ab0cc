"""Elementwise operators."""

import inspect

import numpy as np
import tensorflow as tf

from input_specs import bf16, boolean, const, f16, f32, f64, feed, i8, i16, i32, i64, u8, u16, u64
from tf_fixtures.row import Row

ops = tf.raw_ops
SPECIAL = np.float32([0, 1, -1, 0.5, -2.5, 3.5, 1e-7, -1e-7, 30, -30, np.inf, -np.inf, np.nan])
FEW = np.float32([0, 1, -2.5, np.inf, -np.inf, np.nan])
DIVISORS = [[-3], [-1], [2], [5]]


def each(names):
    """Applies several operators to the same inputs."""
    return lambda *inputs: [apply(name, inputs) for name in names.split()]


def apply(name, inputs):
    function = getattr(ops, name)
    return function(**dict(zip(inspect.signature(function).parameters, inputs, strict=False)))


def dense(x, weights, bias, activation):
    return activation(tf.nn.bias_add(x @ weights, bias))


def size_arithmetic(x):
    n = tf.shape(x)[0]
    half = tf.cast(tf.math.ceil(tf.cast(n, tf.float32) / 2), tf.int32)
    sizes = [
        (n - 5) // 2 + 3,
        (n - 5) % 3,
        n**2,
        tf.maximum(n, 2),
        tf.where(n > 2, n, 1),
        half,
        tf.add_n([n, n]),
    ]
    return [tf.range(size) for size in sizes]


UNARY = """Abs Neg Sign Square Floor Ceil Round Rint Exp Expm1 Erf Erfc Sin Cos Tan Atan Sinh Cosh Asinh Tanh
    Sigmoid Relu Relu6 LeakyRelu Elu Selu Softplus Reciprocal Inv IsNan IsInf IsFinite Log Log1p Sqrt Rsqrt"""
BINARY = "Add AddV2 Sub Mul Div Maximum Minimum SquaredDifference"
COMPARISONS = "Equal NotEqual Less LessEqual Greater GreaterEqual"
DIVISIONS = "Div TruncateDiv FloorDiv FloorMod"
BITS = "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift"

ROWS = [
    *(Row(name, each(name), feed(SPECIAL)) for name in UNARY.split()),
    Row("near zero", each("Expm1 Log1p Erf Sinh Asinh"), f32(9, lo=-1e-6, hi=1e-6), atol=0),
    Row("unary", each(UNARY), f32("n", 2, lo=0.1, hi=1.4)),
    Row("unary float64", each(UNARY), f64(3, lo=0.1, hi=1.4)),
    Row("unary float16", each(UNARY.replace("Rint", "")), f16(3, lo=0.1, hi=1.4)),
    Row("unary int32", each("Abs Neg Sign Square Round Relu Relu6 Invert"), i32("n", 2)),
    Row("inverse functions", each("Asin Acos Atanh Softsign"), f32("n", lo=-0.9, hi=0.9)),
    Row("Acosh Lgamma", each("Acosh Lgamma"), f32("n", lo=1, hi=30)),
    Row("Erfc tail", each("Erfc"), f32(40, lo=2, hi=9), rtol=1e-5, atol=0),
    Row("gelu", lambda x: [tf.nn.gelu(x), tf.nn.gelu(x, approximate=True)], f32("n", 9, lo=-6, hi=6)),
    *(
        Row(f"dense {activation.__name__}", dense, f32("n", 4), const(f32(4, 3)), const(f32(3)), activation)
        for activation in (tf.nn.gelu, tf.nn.silu, tf.nn.relu6)
    ),
    Row("LeakyRelu alpha", ops.LeakyRelu, features=f32("n"), alpha=1.5),
    Row("softmax", each("Softmax LogSoftmax"), f32("n", 2, "c")),
    Row("binary", each(f"{BINARY} {COMPARISONS} RealDiv Atan2"), f32("n", 1), f32("m")),
    Row("binary special", each(f"{BINARY} {COMPARISONS} Atan2 Pow"), feed(FEW[:, None]), feed(FEW)),
    Row("binary int64", each(f"{BINARY} {COMPARISONS}"), i64("n", 1), i64(2, lo=1)),
    Row("binary bfloat16", each(f"{BINARY} {COMPARISONS}"), bf16(4), bf16()),
    Row("no NaN", each("DivNoNan MulNoNan Xdivy Xlogy Xlog1py"), feed(FEW[:, None]), feed(FEW)),
    Row(
        "divide float32",
        each(f"{DIVISIONS} Mod TruncateMod"),
        f32("n", lo=-9, hi=9),
        feed(DIVISORS, np.float32),
    ),
    *(
        Row(f"divide {spec.dtype}", each(f"{DIVISIONS} Mod TruncateMod"), spec, feed(DIVISORS, spec.dtype))
        for spec in (i32("n"), i64(20))
    ),
    Row("divide uint8", each(DIVISIONS), u8(20, hi=255), u8(20, lo=1)),
    Row("divide lowest", each(DIVISIONS), feed([-(2**31), 2**31 - 1], np.int32), feed([[3], [-3]], np.int32)),
    Row("divide by zero", each("FloorDiv"), i32(20), feed(0, np.int32), error="zero"),
    Row("Pow", lambda x, y: [x**y, x**2, x**0.5], f32("n", lo=0.1, hi=3), f32("n")),
    Row("Pow int32", each("Pow"), i32("n"), i32("n", lo=0, hi=5)),
    Row("Pow negative", each("Pow"), i32(3, lo=1), feed([1, -1, 2], np.int32), error="negative"),
    Row("sizes", size_arithmetic, f32("n")),
    Row(
        "AddN", lambda *x: [ops.AddN(inputs=x), ops.AddN(inputs=x[:1])], f32("n", 2), f32("n", 2), f32("n", 2)
    ),
    Row("AddN shapes", lambda *x: ops.AddN(inputs=x), f32("n"), f32("m"), sizes={"m": 1}, error="one shape"),
    Row("AccumulateNV2", lambda *x: ops.AccumulateNV2(inputs=x, shape=[2]), i32(2), i32(2), reference=tf.add),
    Row("incompatible", lambda x, y: [x == y, x != y, x == x], f32("n", 2), f32(3)),
    Row("Equal bool", each("Equal NotEqual LogicalAnd LogicalOr"), boolean("n", 1), boolean("m")),
    Row("LogicalNot", each("LogicalNot"), boolean("n")),
    Row("ApproximateEqual", ops.ApproximateEqual, x=feed([1.0, 1, 1]), y=feed([1.25, 1.5, 2]), tolerance=0.5),
    *(
        Row(f"bits {spec.dtype}", each(BITS), spec, feed([[0], [3], [7], [70]], spec.dtype))
        for spec in (i8(5, lo=-128, hi=127), u16(5, hi=60000), i32("n"), u64(5))
    ),
    Row("PopulationCount", each("PopulationCount"), i32("n", 2, lo=-99999, hi=99999)),
    Row("negative shift", each("LeftShift RightShift"), i32(5), feed(-2, np.int32)),
    Row("Select", each("Select"), boolean("n", 3), f32("n", 3), f32("n", 3)),
    Row("Select rows", each("Select"), boolean("n"), i32("n", "n"), i32("n", "n")),
    Row("Select scalar", each("Select"), boolean(), f32("n", 3), f32("n", 3)),
    Row("SelectV2", each("SelectV2"), boolean("m"), f32("n", 1), f32()),
    Row("ClipByValue", each("ClipByValue"), f32("n", 3), f32(), f32("n", 3)),
    Row("ClipByValue fixed", lambda x: [apply("ClipByValue", [x, a, -a]) for a in (-1.0, 1.0)], f32("n")),
    Row(
        "Cast",
        lambda x: [tf.cast(x, t) for t in ("int32", "bool", "half", "bfloat16", "double")],
        f32("n", 3),
    ),
    Row("Cast wraps", lambda x: [tf.cast(x, t) for t in ("uint8", "int16", "float32")], i64("n", lo=-99999)),
    Row("Bitcast", lambda x: [tf.bitcast(x, t) for t in ("int32", "uint8", "int16")], f32("n", 2)),
    Row("Bitcast wider", lambda x, y: [tf.bitcast(x, "int32"), tf.bitcast(y, "int64")], i8("n", 4), i16(4)),
    Row("CheckNumerics", ops.CheckNumerics, tensor=f32("n", 2), message="loss"),
    Row("CheckNumerics NaN", ops.CheckNumerics, tensor=feed(FEW), message="loss", error="loss: .* NaN"),
    Row("MatrixDeterminant", each("MatrixDeterminant"), f32("n", 3, 3)),
]
