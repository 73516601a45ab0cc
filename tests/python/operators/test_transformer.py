"""The standard's transformer operators."""

import numpy as np
import pytest
from onnx.reference.ops.op_attention import _compute_attention

import lamina
from operator_table import Case, boolean, const, f16, f32, f64, feed, i64, table

LONG = [{}, {"s": 1, "t": 300}, {"s": 40, "t": 270}]


def sparse_mask(*dims):
    """It keeps the first key, so that no row is all hidden."""
    return boolean(*dims, values=lambda rng, shape: (rng.random(shape) < 0.6) | (np.arange(shape[-1]) == 0))


def attention(*inputs, outputs=1, sizes=LONG, reference="onnx", skip=None, refuses=None, **attrs):
    return Case(
        "Attention",
        *inputs,
        attrs=attrs,
        outputs=outputs,
        opset=24,
        sizes=sizes,
        reference=reference,
        skip=skip,
        refuses=refuses,
    )


Q, K, V = f32("n", 6, "s", 8), f32("n", 2, "t", 8), f32("n", 2, "t", 5)
PAST = f32("n", 2, "p", 8), f32("n", 2, "p", 5)
MERGED = f32("n", "s", 48), f32("n", "t", 16), f32("n", "t", 10)

test_attention = table(
    [
        attention(
            f32("n", "2*h", "s", "d"),
            f32("n", "h", "t", "d"),
            f32("n", "h", "t", "e"),
            refuses={"h=0": "no heads"},
        ),
        attention(*MERGED, q_num_heads=6, kv_num_heads=2, scale=0.2, is_causal=1),
        attention(*MERGED, f32("s", "p+t"), *PAST, q_num_heads=6, kv_num_heads=2, outputs=3, is_causal=1),
        attention(Q, K, V, sparse_mask("n", 1, "s", "t"), softcap=1.5),
        attention(Q, K, V, f32(6, 1, "t-2"), skip={"t=2": "no keys"}),
        attention(Q, K, V, f32("n", 1, "s", "t"), None, None, i64("n", lo=1, hi="t+1")),
        attention(
            Q,
            K,
            V,
            None,
            None,
            None,
            i64("n", lo=1, hi="t+1"),
            is_causal=1,
            reference="ort",
            skip={"t=0": "no keys"},
        ),
        attention(Q, K, V, outputs=["y", "", "", "scores"]),
        *(
            attention(
                Q,
                K,
                V,
                f32("s", "p+t-1"),
                *PAST,
                outputs=4,
                softcap=2.0,
                is_causal=1,
                qk_matmul_output_mode=mode,
                skip={"t=0": "no new key"},
            )
            for mode in (1, 2, 3)
        ),
        attention(
            Q, K, V, sparse_mask("s", "t-1"), outputs=4, qk_matmul_output_mode=2, skip={"t=1": "no keys"}
        ),
        attention(f16("n", 2, "s", 8), f16("n", 2, "t", 8), f16("n", 2, "t", 8), f16("s", "t"), sizes={}),
        attention(f64("n", 4, "s", "d"), f64("n", 2, "t", "d"), f64("n", 2, "t", 3), is_causal=1),
    ]
)


def rotary(*inputs, **attrs):
    return Case("RotaryEmbedding", *inputs, attrs=attrs, opset=23, reference="onnx")


POSITIONS = i64("n", "s", lo=0, hi=50)

test_rotary_embedding = table(
    [
        rotary(f32("n", "h", "s", 20), const(f32(50, 10)), const(f32(50, 10)), POSITIONS),
        rotary(f32("n", "s", 24), f32(50, 4), f32(50, 4), POSITIONS, num_heads=3, interleaved=1),
        rotary(f32("n", 2, "s", 10), f32("n", "s", 3), f32("n", "s", 3), rotary_embedding_dim=6),
        rotary(f16("n", "s", 16), f16("n", "s", 4), f16("n", "s", 4), num_heads=2),
    ]
)


def scatter(*inputs, **attrs):
    return Case("TensorScatter", *inputs, attrs=attrs, opset=24, reference="onnx")


test_tensor_scatter = table(
    [
        scatter(f32("n", "h", "s+p", 4), f32("n", "h", "s", 4), i64("n", lo=0, hi="p+1")),
        scatter(i64("n", "s+p", "d"), i64("n", "s", "d"), axis=1),
        scatter(f16("n", 2, "s+4"), f16("n", 2, "s"), i64("n", lo=-30, hi=30), axis=-1, mode="circular"),
    ]
)


def causal_conv(*inputs, outputs=2, **attrs):
    return Case(
        "CausalConvWithState",
        *inputs,
        attrs=attrs,
        outputs=outputs,
        opset=27,
        reference="onnx",
        refuses={"s=0": "no window"},
    )


test_causal_conv = table(
    [
        causal_conv(
            f32("n", 20, "s"), const(f32(20, 1, 4)), const(f32(20)), f32("n", 20, 3), activation="silu"
        ),
        causal_conv(f32("n", 3, "s"), f32(3, 1, "k")),
        causal_conv(f16("n", 3, "s"), f16(3, 1, 1), f16(3)),
    ]
)


def linear(*gates, size=5, tensor=f32, **attrs):
    q, k = (tensor("n", "s", heads * size, lo=-0.4, hi=0.4) for heads in (4, 2))
    attrs |= {"q_num_heads": 4, "kv_num_heads": 2}
    return Case(
        "LinearAttention",
        q,
        k,
        tensor("n", "s", "2*e"),
        *gates,
        attrs=attrs,
        outputs=2,
        opset=27,
        reference="onnx",
        sizes=[{}, {"s": 30, "e": 70}],
    )


test_linear_attention = table(
    [
        linear(update_rule="linear", scale=0.3),
        linear(None, f32("n", "s", 10, hi=0), update_rule="gated"),
        linear(f32("n", 2, 16, "e"), None, f32("n", "s", 1, lo=0, hi=1), size=16, update_rule="delta"),
        linear(f32("n", 2, 5, "e"), f32("n", "s", 2, hi=0), f32("n", "s", 2, lo=0, hi=1)),
        linear(f32("n", 2, 5, "e"), f16("n", "s", 10, hi=0), f16("n", "s", 2, lo=0, hi=1), tensor=f16),
    ]
)


def load(case, sizes=(), **options):
    """The row's model, and feeds for it."""
    proto, operands = case.build()
    rng = case.rng()
    feeds = {info.name: operands[info.name].make(rng, sizes) for info in proto.graph.input}
    return lamina.load(proto.SerializeToString(), **options), feeds


@pytest.mark.parametrize("outputs", [1, 4])
def test_a_query_that_sees_no_key_gives_zeros_but_a_nan_stays(outputs):
    mask = feed([[False, False], [True, True], [True, False]])
    model, feeds = load(attention(f32(1, 1, 3, 4), f32(1, 1, 2, 4), f32(1, 1, 2, 4), mask, outputs=outputs))
    feeds["in0"][0, 0, 1, 0] = np.nan
    y = model.run(feeds)["out0"][0, 0]
    np.testing.assert_allclose(y, [[0] * 4, [np.nan] * 4, feeds["in2"][0, 0, 0]], rtol=1e-6)


def test_attention_stores_no_scores():
    model, _ = load(
        attention(*MERGED, q_num_heads=6, kv_num_heads=2, is_causal=1, softcap=9.0),
        {"n": 1, "s": 1, "t": 1},
        threads=1,
    )
    assert model.plan({"n": 1, "s": 4096, "t": 4096})["working_bytes"] < 4096 * 4096 // 4


def test_attention_keeps_to_a_budget_below_the_keys_of_a_head():
    keys = f32(1, 1, "t", 8)
    case = attention(f32(1, 2, 3, 8), keys, keys, f32(3, "t"), softcap=2.0)
    model, feeds = load(case, {"t": 20_000}, memory_budget="64KiB", threads=1)
    expected = _compute_attention(*feeds.values(), softcap=2.0)[0]
    np.testing.assert_allclose(model.run(feeds)["out0"], expected, atol=1e-5)


@pytest.mark.parametrize("start", [-1, 4, 2**63 - 1])
def test_an_update_outside_the_cache_is_refused(start):
    model, feeds = load(scatter(f32(1, 5, 2), f32(1, 2, 2), feed([start])))
    with pytest.raises(lamina.InputError, match="must be from 0 to 3"):
        model.run(feeds)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (attention(*MERGED), "q_num_heads"),
        (attention(*MERGED, q_num_heads=5, kv_num_heads=2), "must divide the hidden size"),
        (attention(Q, K, V, None, PAST[0]), "given together"),
        (attention(Q, K, V, qk_matmul_output_mode=4), "from 0 to 3"),
        (rotary(f32(1, 2, 3, 8), f32(1, 3, 3), f32(1, 3, 3)), "each pair of a head"),
        (scatter(f32(2, 3), f32(2, 3), axis=0), "batch"),
        (linear(), "needs the input 'decay'"),
    ],
)
def test_bad_nodes_are_refused(case, message):
    with pytest.raises(lamina.ModelError, match=message):
        lamina.load(case.build()[0].SerializeToString())
