"""Channels-last graphs compile to the kernels of their channels-first twins, and Keras's spellings fuse."""

import pytest

import lamina
from test_fusion import SIZES, model_of, remaining

FIRST = "Transpose<perm = [0, 3, 1, 2]>"
LAST = "Transpose<perm = [0, 2, 3, 1]>"


def conv(result, image, attributes="<pads = [1, 1, 1, 1]>"):
    return (
        f"{result}_in = {FIRST}({image}); {result}_conv = Conv{attributes}({result}_in, K);"
        f"{result} = {LAST}({result}_conv)"
    )


def working_bytes(body):
    model, _, dims = model_of(body, "y")
    return lamina.load(model, threads=1).plan({dim: SIZES[dim] for dim in dims if dim in SIZES})[
        "working_bytes"
    ]


def test_a_residual_block_becomes_two_convolutions():
    block = (
        f"{conv('p', 'pixels')}; q = Mul(p, c); t = Add(q, c); u = Relu(t);"
        f"{conv('v', 'u')}; z = Add(u, v); e = Clip(z, zero, six); y = {FIRST}(e)"
    )
    twin = (
        f"a = {FIRST}(pixels); p = Conv<pads = [1, 1, 1, 1]>(a, K); q = Mul(p, c3); t = Add(q, c3);"
        "u = Relu(t); v = Conv<pads = [1, 1, 1, 1]>(u, K); z = Add(u, v); y = Clip(z, zero, six)"
    )
    assert remaining(block) == "p_in p_conv v_conv"
    assert working_bytes(block) == working_bytes(twin)


def test_padding_goes_into_the_convolutions():
    body = (
        f"a = Pad(pixels, rim); {conv('p', 'a', '')}; q = Sigmoid(p); t = Mul(p, q); u = Pad(t, rim);"
        f"{conv('v', 'u', '')}; y = {FIRST}(v)"
    )
    assert remaining(body) == "p_conv v_conv"


@pytest.mark.parametrize(
    "middle",
    [
        "m = Concat<axis = 1>(p, pixels, p)",
        "j = Concat<axis = -1>(pixels, p); m = Slice(j, second, fifth, last)",
        "m = Slice(p, second, end, second)",
        'm = Pad<mode = "reflect">(p, rim)',
        "m = Pad(p, rim, half)",
        "j = ReduceMean(p, second); m = Sub(p, j)",
        "j = ReduceMax(pixels, last); m = Mul(j, p)",
        "j = Greater(p, c); m = Where(j, pixels, p)",
        "m = PRelu(p, c)",
    ],
)
def test_transposes_cancel_across(middle):
    left = remaining(f"{conv('p', 'pixels')}; {middle}; {conv('v', 'm')}; y = {FIRST}(v)").split()
    assert [name for name in left if name not in ("j", "m")] == ["p_in", "p_conv", "v_conv"]


def test_a_value_that_is_an_output_keeps_its_order():
    assert remaining(f"{conv('p', 'pixels')}; y = Relu(p)", "y, p").split().count("y") == 1


def test_a_matrix_product_keeps_its_residual():
    body = f"{conv('p', 'pixels')}; q = MatMul(pixels, W4); t = Add(q, c); y = Add(t, p)"
    assert remaining(body) == "p_in p_conv p q"


def test_a_convolution_over_one_axis_fuses_through_its_reshapes():
    body = (
        f"a = Unsqueeze(line, second); i = {FIRST}(a);"
        "p = Conv<pads = [0, 2, 0, 0], strides = [1, 2]>(i, K13);"
        f"o = {LAST}(p); s = Squeeze(o, second); q = Mul(s, c); t = Add(q, c); u = Relu(t);"
        "y = Transpose<perm = [0, 2, 1]>(u)"
    )
    assert remaining(body) == "p"


def test_a_bias_for_each_head_goes_into_the_product():
    body = 'p = Einsum<equation = "abc,cde->abde">(x, W24); y = Add(p, b24)'
    assert remaining(body) == "p"


MOMENTS = "m = ReduceMean(x, last); d = Sub(x, m); q = Mul(d, d); v = ReduceMean(q, last)"
CORRECTED = f"{MOMENTS}; k = ReduceMean(d, last); kk = Mul(k, k); u = Sub(v, kk); w = Max(u, zero)"


def gain(variance):
    return f"e = Add({variance}, eps); t = Sqrt(e); i = Reciprocal(t); f = Mul(i, g)"


@pytest.mark.parametrize(
    "body",
    [
        f"{MOMENTS}; {gain('v')}; z = Mul(d, f); y = Add(z, b)",
        f"{CORRECTED}; {gain('w')}; again = Sub(x, m); z = Mul(again, f); y = Add(z, b)",
        f"{MOMENTS}; {gain('v')}; z = Mul(x, f); mf = Mul(m, f); o = Sub(b, mf); y = Add(z, o)",
    ],
)
def test_keras_layer_norms_become_one_node(body):
    assert len(remaining(body).split()) == 1


@pytest.mark.parametrize(
    "body",
    [
        f"{MOMENTS}; {gain('v')}; z = Mul(r, f); mf = Mul(m, f); o = Sub(b, mf); y = Add(z, o)",
        f"{MOMENTS}; {gain('v')}; z = Mul(x, f); mf = Mul(row, f); o = Sub(b, mf); y = Add(z, o)",
        f"{CORRECTED.replace('k = ReduceMean(d', 'k = ReduceMean(x')}; {gain('w')}; y = Mul(d, f)",
    ],
)
def test_near_misses_of_layer_norms_stay(body):
    assert "v" in remaining(body).split()


@pytest.mark.parametrize(
    "negative",
    [
        "a = Abs(p); d = Sub(p, a); e = Mul(c, d); f = Mul(e, half); u = Add(t, f)",
        "a = Neg(p); d = Relu(a); e = Neg(c); f = Mul(e, d); u = Add(t, f)",
        "a = Neg(p); d = Relu(a); f = Mul(sixth, d); u = Sub(t, f)",
        "d = Min(zero, p); f = Mul(d, c); u = Add(f, t)",
    ],
)
def test_a_spelt_out_prelu_goes_into_the_convolution(negative):
    assert remaining(f"{conv('p', 'pixels')}; t = Relu(p); {negative}; y = {FIRST}(u)") == "p_in p_conv"


@pytest.mark.parametrize(
    "negative",
    ["a = Abs(x); d = Add(x, a)", "a = Abs(r); d = Sub(x, a)", "d = Min(zero, r)", "d = Min(half, x)"],
)
def test_near_misses_of_prelu_give_their_own_results(negative):
    assert "y" in remaining(f"t = Relu(x); {negative}; f = Mul(d, g); y = Add(t, f)").split()
