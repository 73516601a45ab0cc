"""The attention operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest

import lamina
from operator_checks import onnxruntime_session
from operator_table import Case, const, f16, f32, feed, i32, i64, table

EMPTY = {f"{name}=0": "ONNX Runtime does not check for an empty input" for name in "nst"}


def contrib(op, *inputs, outputs=1, sizes=({}, {"s": 40, "t": 270, "p": 270}), reference="ort", **attrs):
    return Case(
        f"com.microsoft.{op}",
        *inputs,
        attrs=attrs,
        outputs=outputs,
        sizes=sizes,
        reference=reference,
        skip=EMPTY,
        atol=1e-4 if inputs[0].dtype == np.float32 else None,
    )


def padding(*dims):
    """It keeps the first key: in a row that is all padding, -10000 rounds the scores."""
    return i32(*dims, values=lambda rng, shape: (rng.random(shape) < 0.6) | (np.arange(shape[-1]) == 0))


X, W, B = f32("n", "s", 10), const(f32(10, 48, lo=-0.3, hi=0.3)), const(f32(48))
ENDS_AND_STARTS = i32(
    "2*n", values=lambda rng, shape: np.repeat([5, 0], shape[0] // 2) + rng.integers(0, 3, shape)
)

test_attention = table(
    [
        contrib("Attention", X, W, B, num_heads=2),
        contrib("Attention", X, W, B, i32("n", lo=1, hi="s+1"), num_heads=4, scale=0.2),
        contrib("Attention", f32("n", 9, 10), W, B, ENDS_AND_STARTS, num_heads=2),
        contrib("Attention", X, W, B, padding("n", "s"), num_heads=2, qkv_hidden_sizes=[12, 12, 24]),
        contrib(
            "Attention",
            X,
            W,
            B,
            padding("n", "s", "s"),
            None,
            f32(1, 2, "s", "s"),
            num_heads=2,
            mask_filter_value=-2.0,
        ),
        contrib(
            "Attention",
            X,
            W,
            B,
            padding("n", "p+s"),
            f32(2, "n", 2, "p", 8),
            num_heads=2,
            unidirectional=1,
            outputs=2,
        ),
        contrib("Attention", X, W, B, num_heads=2, unidirectional=1, outputs=2),
    ]
)

Q, K, V = f32("n", "s", 16), f32("n", "t", 16), f32("n", "t", 10)
PAST = f32("n", 2, "p", 8), f32("n", 2, "p", 8)


def packed_attention(first, second=None):
    q, k, v = (
        np.moveaxis(first, 3, 0)
        if second is None
        else (first.reshape(*first.shape[:2], 2, 8), *np.moveaxis(second, 3, 0))
    )
    weights = np.exp(np.einsum("nshd,nthd->nsht", q, k) / np.float32(8**0.5))
    return np.einsum("nsht,nthd->nshd", weights / weights.sum(-1, keepdims=True), v).reshape(*q.shape[:2], 16)


test_multi_head_attention = table(
    [
        contrib("MultiHeadAttention", Q, K, V, const(f32(42)), padding("n", "t"), num_heads=2),
        contrib(
            "MultiHeadAttention",
            Q,
            K,
            K,
            None,
            i32("n", lo=1, hi="t+1"),
            f32("n", 1, "s", "t"),
            num_heads=2,
            scale=0.5,
        ),
        contrib("MultiHeadAttention", Q, f32("n", 2, "t", 8), f32("n", 2, "t", 8), f32(48), num_heads=2),
        contrib(
            "MultiHeadAttention",
            Q,
            Q,
            Q,
            f32(48),
            None,
            None,
            *PAST,
            num_heads=2,
            unidirectional=1,
            outputs=3,
        ),
        contrib("MultiHeadAttention", f32("n", 1, 16), K, K, num_heads=2, unidirectional=1),
        contrib("MultiHeadAttention", f32("n", "s", 2, 3, 8), num_heads=2, reference=packed_attention),
        contrib("MultiHeadAttention", Q, f32("n", "t", 2, 2, 8), num_heads=2, reference=packed_attention),
    ]
)

TABLES = const(f32(400, 8, lo=-1, hi=1)), const(f32(400, 8, lo=-1, hi=1))


def grouped(new, cached, lengths, *rest, packed=False, tensor=f32, **attrs):
    """`lengths` count the cached and the new tokens of each item."""
    n = len(lengths)
    qkv = (
        (tensor(n, new, 160), None, None)
        if packed
        else (tensor(n, new, 96), tensor(n, new, 32), tensor(n, new, 32))
    )
    past = [None if cached is None else tensor(n, 2, cached, 16)] * 2
    last, total = feed(np.array(lengths) - 1, np.int32), const(max(*lengths, new), np.int32)
    return contrib(
        "GroupQueryAttention",
        *qkv,
        *past,
        last,
        total,
        *rest,
        outputs=3,
        sizes={},
        num_heads=6,
        kv_num_heads=2,
        **attrs,
    )


test_group_query_attention = table(
    [
        grouped(7, None, [7, 7]),
        grouped(7, 0, [7, 4], *TABLES, do_rotary=1, packed=True),
        grouped(1, 299, [300, 17, 1], *TABLES, do_rotary=1, rotary_interleaved=1, scale=0.1),
        grouped(5, 20, [25], softcap=1.5),
        grouped(1, 12, [5, 9]),
        grouped(300, None, [300], local_window_size=20),
        grouped(1, 299, [300, 17], local_window_size=40),
        grouped(3, 4, [7], *TABLES, i64(1, 3, lo=0, hi=400), do_rotary=1),
        grouped(3, None, [3, 3], *TABLES, i64(2, 3, lo=0, hi=400), do_rotary=1),
        grouped(3, 4, [7], None, None, None, f32(1, 6, 3, 7), softcap=1.5),
        grouped(3, 4, [7], None, None, None, None, f32(6)),
        grouped(4, None, [4, 3], smooth_softmax=1),
        grouped(4, None, [4, 4], causal=0),
        grouped(1, 4, [5], tensor=f16),
    ]
)

POSITIONS = i64("n", "s", lo=0, hi=400)

test_rotary_embedding = table(
    [
        contrib("RotaryEmbedding", f32("n", "s", 48), POSITIONS, *TABLES),
        contrib("RotaryEmbedding", f32("n", 3, "s", 16), i64(1, lo=0, hi=9), *TABLES, interleaved=1),
        contrib(
            "RotaryEmbedding", f32("n", "s", 40), POSITIONS, *TABLES, num_heads=2, rotary_embedding_dim=16
        ),
    ]
)

LAYER = """
    qkv{0} = MatMul(x{0}, w{0})
    a{0}, key{0}, value{0} = com.microsoft.GroupQueryAttention
        <num_heads=6, kv_num_heads=2, do_rotary=1, local_window_size={2}>
        (qkv{0}, "", "", past_key{0}, past_value{0}, last, total, cos, sin)
    x{1} = com.microsoft.SkipSimplifiedLayerNormalization(a{0}, x{0}, gain)
"""


def decoder():
    """Two layers, with the lengths taken from the mask as exporters do."""
    nodes = """
        counts = ReduceSum(mask, axes)  wide_last = Sub(counts, axes)  last = Cast<to=6>(wide_last)
        shape = Shape(mask)  wide_total = Gather(shape, one)  total = Cast<to=6>(wide_total)
    """
    weights = {f"w{layer}": const(f32(96, 160, lo=-0.1, hi=0.1)) for layer in (0, 1)}
    caches = {f"past_{kind}{layer}": f32("n", 2, "p", 16) for layer in (0, 1) for kind in ("key", "value")}
    return Case(
        nodes + LAYER.format(0, 1, -1) + LAYER.format(1, 2, 4),
        outputs=["x2", *(name.removeprefix("past_") for name in caches)],
        x0=f32("n", "s", 96),
        mask=i64("n", "t"),
        axes=[1],
        one=1,
        cos=TABLES[0],
        sin=TABLES[1],
        gain=const(f32(96)),
        **weights,
        **caches,
    ).build()[0]


def test_a_decoder_takes_a_prompt_and_then_steps():
    proto = decoder()
    model, session = lamina.load(proto.SerializeToString()), onnxruntime_session(proto)
    rng = np.random.default_rng(0)
    feeds = {f"past_{info.name}": np.zeros((2, 2, 0, 16), np.float32) for info in proto.graph.output[1:]}
    feeds["mask"] = np.ones((2, 0), np.int64)
    for new in (6, 1, 1, 1):
        feeds["x0"] = rng.standard_normal((2, new, 96), np.float32)
        feeds["mask"] = np.pad(feeds["mask"], [(0, 0), (0, new)], constant_values=1)
        results = model.run(feeds)
        for actual, expected in zip(results.values(), session.run(None, feeds), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-4)
        feeds |= {f"past_{name}": cache for name, cache in results.items() if name != "x2"}


def test_a_decoder_stores_neither_scores_nor_repeated_heads():
    model = lamina.load(decoder().SerializeToString(), threads=1)
    assert model.plan({"n": 1, "s": 8000, "t": 8000, "p": 0})["working_bytes"] < 8000 * 8000 // 2
    assert model.plan({"n": 1, "s": 1, "t": 8001, "p": 8000})["working_bytes"] < 8000 * 16 * 4


@pytest.mark.parametrize("budget", [None, "64KiB"])
def test_a_total_length_that_is_data(budget):
    """With the budget, the attention is separate operators."""
    q, new, past = f32(2, 1, 32), f32(2, 1, 16), f32(2, 1, 3000, 16)
    lengths = feed([3000, 700], np.int32), feed(3001, np.int32)
    case = contrib(
        "GroupQueryAttention",
        q,
        new,
        new,
        past,
        past,
        *lengths,
        None,
        None,
        None,
        None,
        f32(2),
        outputs=3,
        num_heads=2,
        kv_num_heads=1,
        local_window_size=900,
        softcap=2.0,
    )
    proto, operands = case.build()
    rng = case.rng()
    feeds = {info.name: operands[info.name].make(rng, {}) for info in proto.graph.input}
    results = lamina.load(proto.SerializeToString(), memory_budget=budget, threads=1).run(feeds)
    for actual, expected in zip(results.values(), onnxruntime_session(proto).run(None, feeds), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("last", [-1, 5, 2**31 - 1])
def test_a_length_beyond_the_cache_is_refused(last):
    case = grouped(1, 4, [5])
    proto, operands = case.build()
    feeds = {info.name: operands[info.name].make(case.rng(), {}) for info in proto.graph.input}
    with pytest.raises(lamina.InputError, match=rf"seqlens_k\[0\] is {last}, but must be from 0 to 4"):
        lamina.load(proto.SerializeToString()).run(feeds | {"in5": np.array([last], np.int32)})


@pytest.mark.parametrize(
    ("case", "form"),
    [
        (contrib("Attention", X, W, B, num_heads=2, do_rotary=1), "do_rotary"),
        (contrib("Attention", X, W, B, i32("n", 1, 9, 9), num_heads=2), "a mask of 4 axes"),
        (contrib("MultiHeadAttention", *[f32(1, 2, 16)] * 3, None, i32(5), num_heads=2), "offsets"),
        (contrib("MultiHeadAttention", Q, K, V, num_heads=2, outputs=4), "the output qk"),
        (grouped(1, 4, [5], k_quant_type="PER_TENSOR"), "a quantised cache"),
        (grouped(1, 4, [5], sliding_window_cache=1, local_window_size=4), "sliding_window_cache"),
    ],
)
def test_other_forms_are_refused_by_name(case, form):
    with pytest.raises(lamina.UnsupportedError, match=form):
        lamina.load(case.build()[0].SerializeToString())
