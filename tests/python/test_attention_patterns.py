"""Spellings of attention and of rotary embeddings: which are fused, and that all keep their results."""

import numpy as np
import pytest

import lamina
from operator_table import Case, boolean, const, f32, table

LOWEST = float(np.finfo(np.float32).min)
SIZES = [{}, {"s": 1, "t": 40}, {"s": 20, "t": 270}]
Q, K, V = f32("n", 4, "s", 8), f32("n", 4, "t", 8), f32("n", 4, "t", 5)
SCORES = "kt = Transpose<perm=[0,1,3,2]>(k)  a = MatMul(q, kt)"
WEIGH = "p = Softmax(z)  y = MatMul(p, v)"


def attention(name, nodes, **inputs):
    inputs = {key: value for key, value in ({"q": Q, "k": K, "v": V} | inputs).items() if value is not None}
    return Case(nodes, id=name, sizes=SIZES, atol=1e-5, **inputs)


def hiding_first_row(value):
    def values(rng, shape):
        mask = np.where(rng.random(shape) < 0.3, value, 0)
        mask[..., :1, :] = value
        return mask

    return f32("n", 1, "s", "t", values=values)


def repeated(name, how):
    return f"""{name}1 = Unsqueeze({name}0, two)  {name}2 = {how}({name}1, copies)
        {name} = Reshape({name}2, heads)"""


def grouped(how):
    nodes = f"""k0 = Concat<axis=2>(past, new)  {repeated("k", how)}  {repeated("v", how)}
        {SCORES}  z = Mul(a, c)  {WEIGH}"""
    return attention(
        f"grouped-by-{how}", nodes, k=None, v=None, past=f32("n", 2, "t", 8), new=f32("n", 2, 1, 8),
        v0=f32("n", 2, "t+1", 8), two=[2], copies=[1, 1, 2, 1, 1], heads=[0, 4, -1, 8], c=0.3,
    )  # fmt: skip


FUSED_ATTENTION = [
    attention("plain", f"{SCORES}  p = Softmax<axis=3>(a)  y = MatMul(p, v)"),
    attention("matrices", f"z = MatMul(q, k)  {WEIGH}", q=f32("s", 8), k=f32(8, "t"), v=f32("t", 3)),
    attention(
        "one-head", f"z = MatMul(q, k)  {WEIGH}", q=f32("n", "s", 8), k=f32("n", 8, "t"), v=f32("t", 3)
    ),
    attention(
        "broadcast", f"{SCORES}  z = Add(a, m)  {WEIGH}", q=f32(4, 1, 8), k=f32(1, 1, 1, 8), m=f32("s", "t")
    ),
    attention(
        "lowest", f"{SCORES}  b = Div(a, c)  z = Add(m, b)  {WEIGH}", c=3.0, m=hiding_first_row(LOWEST)
    ),
    attention("infinite", f"{SCORES}  z = Add(a, m)  {WEIGH}", m=hiding_first_row(-np.inf)),
    attention(
        "guarded",
        """kt = Transpose<perm=[0,1,3,2]>(k)  q1 = Mul(q, c)  k1 = Mul(c, kt)  a = MatMul(q1, k1)
        z = Add(a, m)
        p = Softmax(z)  nan = IsNaN(p)  w = Where(nan, zero, p)  y = MatMul(w, v)""",
        c=0.6,
        zero=0.0,
        m=hiding_first_row(-np.inf),
    ),
    attention(
        "scale-from-sizes",
        f"""{SCORES}  d = Shape<start=3>(q)  f = Cast<to=1>(d)  r = Sqrt(f)  b = Div(a, r)
        c = Cast<to=1>(b)  w = Where(keep, c, low)  z = Add(w, m)  {WEIGH}""",
        keep=boolean("s", "t"),
        low=LOWEST,
        m=f32("n", 1, 1, "t"),
    ),
    attention(
        "scale-by-head", f"{SCORES}  b = Mul(c, a)  z = Sub(b, m)  {WEIGH}", c=f32(4, 1, 1), m=f32("t")
    ),
    attention(
        "scale-last",
        f"{SCORES}  b = Add(a, m)  w = Where(hide, fill, b)  z = Div(w, c)  {WEIGH}",
        m=f32(4, "s", "t"),
        hide=boolean("n", 1, "s", "t"),
        fill=-2.0,
        c=4.0,
    ),
    attention(
        "merged-heads",
        """qs = Shape<start=2>(q)  q3s = Concat<axis=0>(rest, qs)  q3 = Reshape(q, q3s)  a = MatMul(q3, kt)
        st = Shape<start=1>(a)  s3 = Shape(a)  nh = Shape<end=2>(q)  s4 = Concat<axis=0>(nh, st)
        b = Reshape(a, s4)  c = Add(b, m)  d = Reshape(c, s3)  z = Add(d, bias)  """
        + WEIGH,
        q=f32(3, 4, "s", 8),
        k=None,
        kt=f32(12, 8, "t"),
        v=f32(12, "t", 5),
        rest=[12],
        m=f32(3, 1, 1, "t"),
        bias=f32(12, "s", "t"),
    ),
    grouped("Expand"),
    grouped("Tile"),
]

UNFUSED_ATTENTION = [
    attention("other-axis", f"{SCORES}  p = Softmax<axis=2>(a)  y = MatMul(p, v)"),
    attention("weights-read", f"{SCORES}  p = Softmax(a)  w = MatMul(p, v)  y = Concat<axis=3>(p, w)"),
    attention("scores-read", f"{SCORES}  p = Softmax(a)  w = MatMul(p, v)  y = Concat<axis=3>(a, w)"),
    attention("capped", f"{SCORES}  z = Tanh(a)  {WEIGH}"),
    attention("scale-by-key", f"{SCORES}  z = Mul(a, c)  {WEIGH}", c=f32("t")),
    attention("scaled-mask", f"{SCORES}  b = Add(a, m)  z = Mul(b, c)  {WEIGH}", m=f32("t"), c=f32(4, 1, 1)),
    attention("negated", f"{SCORES}  z = Sub(m, a)  {WEIGH}", m=f32("t")),
    attention("varying-fill", f"{SCORES}  z = Where(keep, a, m)  {WEIGH}", keep=boolean("t"), m=f32("t")),
    attention(
        "other-guard",
        f"{SCORES}  p = Softmax(a)  nan = IsNaN(p)  w = Where(nan, one, p)  y = MatMul(w, v)",
        one=1.0,
    ),
    attention("constant-values", f"z = MatMul(q, k)  {WEIGH}", k=f32(8, 6), v=const(f32(6, 3))),
    attention(
        "regrouped-weights-broadcast",
        "z = MatMul(q, k)  p = Softmax(z)  w = Unsqueeze(p, first)  y = MatMul(w, v)",
        q=f32(4, "s", 8),
        k=f32(4, 8, "t"),
        v=f32(3, 4, "t", 5),
        first=[0],
    ),
    attention(
        "regrouped-scores-broadcast",
        f"a = MatMul(q, k)  b = Unsqueeze(a, first)  z = Add(b, m)  {WEIGH}",
        q=f32(4, "s", 8),
        k=f32(4, 8, "t"),
        v=f32(3, 4, "t", 5),
        m=f32(3, 1, 1, "t"),
        first=[0],
    ),
]


def rotary(name, nodes, parts, width=8, **inputs):
    """`parts` gives the start, end and step of the slices `a` and `b` of `x`."""
    bounds = {
        f"{part}{i}": [bound]
        for part, slice_ in zip("ab", parts, strict=True)
        for i, bound in enumerate(slice_)
    }
    slices = "a = Slice(x, a0, a1, last, a2)  b = Slice(x, b0, b1, last, b2)"
    inputs = inputs or {"x": f32("n", 2, "s", 8)}
    tables = {"cos": f32("n", 1, "s", width), "sin": f32("s", width)}
    return Case(nodes.format(slices), id=name, last=[-1], **inputs, **tables, **bounds)


HALVES, NEIGHBOURS = [(0, 4, 1), (4, 8, 1)], [(0, 8, 2), (1, 8, 2)]
CONCAT = "j = Concat<axis=-1>(u, w)"
STACK = """u1 = Unsqueeze(u, last)  w1 = Unsqueeze(w, last)  t = Concat<axis=4>(u1, w1)
    d = Shape(x)  j = Reshape(t, d)"""
TURN = "{}  u = Neg(b)  w = Identity(a)  JOIN  c = Mul(x, cos)  e = Mul(sin, j)  y = Add(c, e)"
PAIRS = """{}  ac = Mul(a, cos)  bs = Mul(sin, b)  bc = Mul(b, cos)  as = Mul(a, sin)
    u = Sub(ac, bs)  w = Add(as, bc)  JOIN"""

FUSED_ROTARY = [
    rotary("halves", TURN.replace("JOIN", CONCAT), HALVES),
    rotary("neighbours", TURN.replace("JOIN", STACK), NEIGHBOURS),
    rotary("halves-by-pair", PAIRS.replace("JOIN", CONCAT), HALVES, 4),
    rotary("neighbours-by-pair", PAIRS.replace("JOIN", STACK), NEIGHBOURS, 4),
    rotary(
        "partial",
        f"x, rest = Split<axis=3>(whole, cut)  {TURN.replace('JOIN', CONCAT)}  out = Concat<axis=3>(y, rest)",
        HALVES,
        whole=f32("n", 2, "s", 11),
        cut=[8, 3],
    ),
]

UNFUSED_ROTARY = [
    rotary("swapped", TURN.replace("JOIN", CONCAT), HALVES[::-1]),
    rotary("uneven", TURN.replace("JOIN", CONCAT), [(0, 3, 1), (3, 8, 1)]),
    rotary("mixed", TURN.replace("JOIN", CONCAT), NEIGHBOURS),
    rotary("one-angle", TURN.replace("JOIN", CONCAT), HALVES, 1),
    rotary("other-sign", PAIRS.replace("JOIN", CONCAT).replace("Add", "Sub"), HALVES, 4),
]

test_results = table(FUSED_ATTENTION + UNFUSED_ATTENTION + FUSED_ROTARY + UNFUSED_ROTARY)


def planned_operators(case, sizes=(), **options):
    """The operators of the model's nodes that are left in its plan. A fused group goes by its last."""
    proto, operands = case.build()
    for index, node in enumerate(proto.graph.node):
        node.name = f"node{index}"
    model = lamina.load(proto.SerializeToString(), **options)
    dims = next(case.runs(operands))[0] | dict(sizes)
    if "t+1" in str(proto.graph.input):
        dims["t+1"] = dims["t"] + 1
    return [row["node"].split()[0] for row in model.plan(dims)["nodes"]]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.id)


@each(FUSED_ATTENTION)
def test_attention_is_fused_with_its_scalings_and_repeats(case):
    assert not {"Softmax", "Mul", "Div", "Add", "Where", "Expand", "Tile"} & set(planned_operators(case))


@each(UNFUSED_ATTENTION)
def test_a_near_miss_keeps_its_softmax(case):
    assert "Softmax" in planned_operators(case)


@each(FUSED_ROTARY)
def test_a_rotary_embedding_is_one_node(case):
    assert len(planned_operators(case)) == 1


@each(UNFUSED_ROTARY)
def test_a_near_miss_keeps_its_slices(case):
    assert "Slice" in planned_operators(case)


def test_scores_take_no_room():
    sizes = {"n": 1, "s": 50_000, "t": 50_000}
    assert "Softmax" not in planned_operators(FUSED_ATTENTION[0], sizes, memory_budget=8 << 20, threads=2)
