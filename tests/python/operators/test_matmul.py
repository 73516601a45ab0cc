"""MatMul and Gemm, and the epilogues that they share with the convolutions."""

import numpy as np

from operator_table import Case, const, f32, f64, i32, i64, table, u32, u64

test_matmul = table(
    [
        Case("MatMul", f32("m", "k"), f32("k", "n"), sizes=[{}, {"m": 50, "k": 70, "n": 83}]),
        Case("MatMul", f32("m", 33), const(f32(33, 70)), sizes=[{}, {"m": 2}, {"m": 200}], id="packed"),
        Case("MatMul", f32("b", "m", 1100), const(f32(1100, 90)), atol=5e-4, id="deep"),
        Case("MatMul", f32("b", "m", 8), const(f32(1, 1, 8, 20)), id="packed-with-batch-axes"),
        Case("MatMul", f32("m", 8), const(f32(3, 8, 20)), id="constant-batches"),
        Case("MatMul", const(f32(20, 8)), f32("b", 8, "n"), id="constant-on-the-left"),
        Case("MatMul", f32("b", "h", "m", 16), f32("b", "h", 16, "n"), sizes=[{}, {"m": 1, "n": 150}]),
        Case("MatMul", f32("b", 1, "m", 5), f32("h", 5, "n"), id="broadcast"),
        Case("MatMul", f32("a", 4, 5), f32("b", 5, 6), sizes=[{"a": 3, "b": 3}], id="broadcast-when-run"),
        Case("MatMul", f32("k"), f32("k"), reference=np.matmul, id="dot"),
        Case("MatMul", f32("k"), f32("b", "k", "n"), reference=np.matmul, id="row"),
        Case("MatMul", f32("b", "m", "k"), f32("k"), reference=np.matmul, id="column"),
        Case("MatMul", f32("m", 9), const(f32(9)), id="packed-column"),
        Case("MatMul", f32("m", 0), const(f32(0, 5)), reference=np.matmul, id="no-depth"),
        Case(
            "t = Transpose<perm=[0, 2, 1]>(k)  y = MatMul(q, t)",
            q=f32("h", "m", 18),
            k=f32("h", "n", 18),
            sizes=[{"m": 20, "n": 41}],
        ),
        Case(
            "e = Expand(v, shape)  y = MatMul(p, e)",
            p=f32(2, 4, "m", "n"),
            v=f32(2, 1, "n", 20),
            shape=[2, 4, 1, 1],
            reference=lambda p, v, shape: p @ v,
        ),
        *(
            Case("MatMul", make("b", "m", "k"), make("k", 4), reference=np.matmul, id=make().dtype.name)
            for make in (f64, i32, i64, u32, u64)
        ),
    ]
)


def gemm(c, id, make=f32, **attrs):
    def reference(a, b, c):
        product = (a.T if attrs.get("transA") else a) @ (b.T if attrs.get("transB") else b)
        addend = 0 if c is None else attrs.get("beta", 1) * c
        return (attrs.get("alpha", 1) * product + addend).astype(a.dtype)

    a = make(11, "m") if attrs.get("transA") else make("m", 11)
    b = make(21, 11) if attrs.get("transB") else make(11, 21)
    return Case("Gemm", a, const(b), c, attrs=attrs, reference=reference, id=id)


test_gemm = table(
    [
        Case("Gemm", f32("m", 40), const(f32(21, 40)), const(f32(21)), attrs={"transB": 1}, id="linear"),
        Case("Gemm", f32("m", 4), f32(4, "n"), f32("n"), attrs={"alpha": 0.5, "beta": 2.0}, id="no-constant"),
        gemm(None, "no-c", transA=1, alpha=0.25),
        gemm(const(f32()), "scalar", beta=0.5),
        gemm(const(f32(1, 21)), "row", transA=1, transB=1, alpha=-2.0, beta=3.0),
        gemm(f32("m", 1), "column"),
        gemm(f32("m", 21), "matrix", beta=-1.5),
        gemm(f32(21), "beta-0", beta=0.0),
        gemm(f64(21), "float64", f64, alpha=0.5, beta=2.0, transB=1),
        gemm(i32(21), "int32", i32, alpha=-2.0, beta=3.0),
    ]
)


ACTIVATIONS = [
    ({}, lambda x: x),
    ({"activation": "Relu"}, lambda x: np.maximum(x, 0)),
    ({"activation": "Clip", "activation_alpha": -1.0, "activation_beta": 6.0}, lambda x: np.clip(x, -1, 6)),
    ({"activation": "LeakyRelu", "activation_alpha": 0.25}, lambda x: np.where(x < 0, x / 4, x)),
    ({"activation": "Tanh"}, np.tanh),
    ({"activation": "HardSwish"}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ({"activation": "Swish"}, lambda x: x / (1 + np.exp(-x))),
]


def fused_matmul(attrs, function):
    return Case(
        "lamina.FusedMatMul",
        f32("b", "m", 9),
        const(f32(9, 37)),
        const(f32(37)),
        f32("b", "m", 37),
        attrs={"alpha": 0.5, **attrs},
        reference=lambda a, b, bias, residual: function(a @ b / 2 + bias + residual),
        id=attrs.get("activation", "none"),
    )


def fused_pointwise(op, slopes):
    def reference(x, w, bias, residual, slope):
        y = (
            np.einsum("ncw,mc->nmw" if op == "Conv" else "ncw,cm->nmw", x, w[..., 0])
            + bias[:, None]
            + residual
        )
        return np.where(y < 0, y * slope[:, None], y)

    image = f32("n", 19, "w")
    return Case(
        f"lamina.Fused{op}",
        image,
        const(f32(19, 19, 1)),
        const(f32(19)),
        image,
        f32(slopes),
        attrs={"activation": "PRelu"},
        reference=reference,
        refuses={"w=0": "the window does not fit"},
    )


test_epilogue = table(
    [
        *(fused_matmul(*activation) for activation in ACTIVATIONS),
        fused_pointwise("Conv", 19),
        fused_pointwise("ConvTranspose", 1),
        Case(
            "x = Neg(a)  y = lamina.FusedMatMul(x, w, bias, x)",
            a=f32("m", 600),
            w=const(f32(600, 600, lo=-0.1, hi=0.1)),
            bias=const(f32(600)),
            reference=lambda a, w, bias: -a @ w + bias - a,
            id="residual-is-a-factor",
        ),
    ]
)
