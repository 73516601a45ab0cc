"""Input rules and dims read as a person would write them, and errors say which sizes would work."""

import itertools

import numpy as np
import pytest

import lamina
from small_models import encode


def ints(**lists):
    return {name: np.array(values, np.int64) for name, values in lists.items()}


CONSTANTS = ints(zero=[0], one=[1], two=[2], three=[3], any=[-1], seven=[7], eight=[8])
CONSTANTS |= ints(start=0, step=1)


def model_of(inputs, body, **weights):
    return encode(f"({inputs}) => (float[] out) {{ {body} }}", **CONSTANTS, **weights)


def describe(model):
    shapes = lamina.infer_shapes(model)
    return shapes["values"]["out"]["shape"], shapes["rules"]


def zeros(**shapes):
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def unet(down, join, levels=4):
    body = ""
    for level in range(levels):
        body += f"d{level + 1} = {down}(d{level})\n"
    body += f"u{levels} = Relu(d{levels})\n"
    for level in reversed(range(levels)):
        body += f"w{level} = ConvTranspose<strides = [2]>(u{level + 1}, kernel)\n"
        body += f"j{level} = {join}(w{level}, d{level})\n u{level} = ReduceMax(j{level}, one)\n"
    return model_of("float[1, 1, height] d0", body + "out = Relu(u0)", kernel=np.ones((1, 1, 2), np.float32))


POOL = "MaxPool<kernel_shape = [2], strides = [2]>"
PADDED_POOL = "MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>"


def decoder(last):
    """One attention layer, whose causal mask is cut from a square as long as the padding mask."""
    return model_of(
        "float[seq, 4] x, float[total] mask, float[past, 4] cache",
        f"""keys = Concat<axis = 0>(cache, x)
            turned = Transpose(keys)
            scores = MatMul(x, turned)
            seq = Shape<end = 1>(x)
            past = Shape<end = 1>(cache)
            total = Shape(mask)
            length = Shape<end = 1>(keys)
            rows = Slice(mask, past, total)
            column = Unsqueeze(rows, one)
            square = Add(column, mask)
            cut = Slice(square, zero, length, one)
            masked = Add(scores, cut)
            mixed = MatMul(masked, keys)
            target = Concat<axis = 0>(seq, any)
            {last}""",
        projection=np.ones((4, 4), np.float32),
    )


RESHAPING_DECODER = decoder("flat = Reshape(mixed, target) out = MatMul(flat, projection)")
RESIDUAL_DECODER = decoder("out = Add(mixed, x)")


@pytest.mark.parametrize("join", ["Concat<axis = 1>", "Add"])
def test_skips_need_a_multiple(join):
    assert describe(unet(POOL, join)) == ([1, 1, "height"], ["height % 16 == 0", "height >= 16"])


def test_added_skips_also_let_a_single_row_through():
    shape, rules = describe(unet(PADDED_POOL, "Add"))
    assert rules == ["height >= 1", "height % 16 == 0 or height == 1"]
    assert shape == [1, 1, "16*((height + 15)//16)"]


def test_a_mask_is_as_long_as_the_keys_or_broadcasts():
    shape, rules = describe(RESHAPING_DECODER)
    assert shape == ["seq", 4]
    assert rules == ["seq >= 1", "total == past + seq or (past == 0 and total == 1)"]


def test_a_mask_that_stretches_the_queries_is_left_out_of_the_shapes_but_runs():
    shapes = lamina.infer_shapes(RESIDUAL_DECODER)
    assert shapes["values"]["out"]["shape"] == ["seq", 4]
    model = lamina.load(RESIDUAL_DECODER)
    for seq, past, total in itertools.product(range(1, 4), range(4), range(1, 7)):
        dims = {"seq": seq, "past": past, "total": total}
        feeds = zeros(x=(seq, 4), mask=total, cache=(past, 4))
        try:
            rows, _ = np.broadcast_shapes((seq, past + seq), (max(total - past, 0), min(total, past + seq)))
        except ValueError:
            rows = None
        assert all(eval(rule, {}, dims) for rule in shapes["rules"]) == (rows is not None)
        if rows is None:
            with pytest.raises(lamina.InputError):
                model.run(feeds)
        else:
            assert model.run(feeds)["out"].shape == (rows, 4)
            assert all(eval(rule, {}, dims) for rule in shapes["assumptions"]) == (rows == seq)


def test_a_model_that_is_valid_only_outside_an_assumption_runs():
    # The computed dim is assumed not to be -1, and then turns out to be just that.
    body = """n = Shape(x)  target = Sub(n, three)  flat = Reshape(z, target)
              dot = MatMul(x, w)  out = Add(flat, dot)"""
    source = model_of("float[n] x, float[2, 3] z", body, w=np.ones(2, np.float32))
    assert lamina.infer_shapes(source)["values"]["out"]["shape"] == [6]
    assert lamina.load(source).run(zeros(x=2, z=(2, 3)))["out"].shape == (6,)


def test_an_lstm_assumes_nothing_about_its_length():
    weights = {"w": np.ones((1, 8, 3), np.float32), "r": np.ones((1, 8, 2), np.float32)}
    source = model_of("float[seq, 1, 3] x", "out, state = LSTM<hidden_size = 2>(x, w, r)", **weights)
    assert lamina.infer_shapes(source)["assumptions"] == []


PAD_TO_EIGHT = """n = Shape<end = 1>(x)  rest = Mod(n, eight)  gap = Sub(eight, rest)  extra = Mod(gap, eight)
    pads = Concat<axis = 0>(zero, zero, extra, zero)  padded = Pad(x, pads)"""
WINDOWS = """m = Shape<end = 1>(padded)  count = Div(m, eight)  target = Concat<axis = 0>(count, eight, any)
    windows = Reshape(padded, target)"""
IDIOMS = {
    "pad to a multiple": (f"{PAD_TO_EIGHT} out = Relu(padded)", ["8*((n + 7)//8)", 6], []),
    "pad and crop": (f"{PAD_TO_EIGHT} out = Slice(padded, zero, n)", ["n", 6], []),
    "window partition": (f"{PAD_TO_EIGHT} {WINDOWS} out = Relu(windows)", ["(n + 7)//8", 8, 6], ["n >= 1"]),
    "window reversal": (
        f"""{PAD_TO_EIGHT} {WINDOWS} back = Concat<axis = 0>(m, any)  whole = Reshape(windows, back)
            out = Slice(whole, zero, n)""",
        ["n", 6],
        ["n >= 1"],
    ),
    "patch merging": (
        """n = Shape<end = 1>(x)  odd = Mod(n, two)  pads = Concat<axis = 0>(zero, zero, odd, zero)
           even = Pad(x, pads)  m = Shape<end = 1>(even)  out = Slice(even, one, m, zero, two)""",
        ["(n + 1)//2", 6],
        [],
    ),
    "heads": ("t = Concat<axis = 0>(any, two, three)  out = Reshape(x, t)", ["n", 2, 3], []),
    "second chunk": (
        """n = Shape<end = 1>(x)  more = Add(n, one)  half = Div(more, two)  end = Mul(half, two)
           out = Slice(x, half, end)""",
        ["n//2", 6],
        [],
    ),
    "resize to a skip": (
        """n = Shape<end = 1>(x)  small = Slice(x, zero, n, zero, two)  size = Shape(x)
           large = Resize(small, "", "", size)  out = Add(large, x)""",
        ["n", 6],
        [],
    ),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_exporter_idioms_stay_short(name):
    body, shape, rules = IDIOMS[name]
    assert describe(model_of("float[n, 6] x", body)) == (shape, rules)


def refusal(model, **shapes):
    with pytest.raises(lamina.InputError) as caught:
        lamina.load(model).run(zeros(**shapes))
    return str(caught.value)


def test_a_bad_height_is_refused_with_the_multiples_around_it():
    message = refusal(unet(POOL, "Concat<axis = 1>"), d0=(1, 1, 100))
    assert message.startswith("input 'd0' has height = 100 on axis 2, but the model needs height % 16 == 0")
    assert "(at Concat" in message
    assert message.endswith("height = 96 or 112")


def test_a_long_sequence_is_refused_with_the_length_of_the_position_table():
    body = "n = Shape(x)  positions = Slice(table, zero, n)  out = Add(x, positions)"
    message = refusal(model_of("float[seq] x", body, table=np.ones(512, np.float32)), x=513)
    assert message.startswith("input 'x' has seq = 513 on axis 0, but the model needs seq <= 512 (at Add")
    assert message.endswith("seq = 512")


@pytest.mark.parametrize(("seq", "total"), [(3, 3), (3, 6), (3, 9), (1, 5), (1, 9)])
def test_a_wrong_mask_is_refused_with_the_right_length(seq, total):
    message = refusal(RESHAPING_DECODER, x=(seq, 4), mask=total, cache=(5, 4))
    assert f"input 'mask' has total = {total} on axis 0" in message
    assert "needs total == past + seq or" in message
    assert f"total = {5 + seq}" in message.partition("Nearest valid sizes")[2]


def test_a_formula_that_overflows_loses_only_its_dim():
    # The coefficient of n doubles at each step, while no tensor has any elements.
    body = "".join(f"x{i + 1} = Concat<axis = 0>(x{i}, x{i})\n" for i in range(70))
    model = model_of("float[n, 6] x0", body + "out = Relu(x70)")
    shape, _ = describe(model)
    assert "_" in shape[0]
    assert shape[1] == 6
    assert lamina.load(model).run(zeros(x0=(0, 6)))["out"].shape == (0, 6)
    assert "64 bits" in refusal(model, x0=(1, 6))
