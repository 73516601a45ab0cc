"""What the operators that move elements refuse, and how plain their shapes and rules come out."""

import numpy as np
import pytest

import lamina
from operator_table import Case, Input, const, f32, f64, feed, i32, i64


def model_of(case):
    return case.build()[0].SerializeToString()


def run(case, **sizes):
    model, operands = case.build()
    feeds = {name: x.make(case.rng(), sizes) for name, x in operands.items() if isinstance(x, Input)}
    return lamina.load(model.SerializeToString()).run(feeds)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Reshape", f32(2, 3), [4, 2]), "as many elements"),
        (Case("Reshape", f32(2, 3), [-1, -1]), "more than one -1"),
        (Case("Reshape", f32(2, 3), [-2, 3]), "negative"),
        (Case("Reshape", f32(6), [6, 0]), "dim to copy"),
        (Case("Squeeze", f32(2, 3), [0]), "size 1"),
        (Case("Unsqueeze", f32(2), [1, -2]), "twice"),
        (Case("Transpose", f32(2, 3), attrs={"perm": [0, 2]}), "out of range"),
        (Case("Expand", f32(2), [3]), "broadcast"),
        (Case("Slice", f32(4), [0], [2], [0], [0]), "step"),
        (Case("Slice", f32(4), [0], [2, 2]), "'ends' has 2 entries"),
        (Case("Split", f32(4), [1, 2], outputs=2), "add up"),
        (Case("Split", f32(5), attrs={"num_outputs": 4}, outputs=4), "too short"),
        (Case("Concat", f32(2, 3), f32(2, 4), attrs={"axis": 0}), "must agree"),
        (Case("Pad", f32(3), [-2, -2]), "remove more"),
        (Case("Pad", f32(0), [1, 1], attrs={"mode": "edge"}), "no border"),
        (Case("Pad", f32(3), [1, 1], attrs={"mode": "mirror"}), "'mirror'"),
        (Case("Gather", f32(3), [1, 3]), "within the axis"),
        (Case("GatherND", f32(3), i64(2, 2)), "2 coordinates"),
        (Case("GatherElements", f32(3, 2), i64(3, 3)), "larger than the data"),
        (Case("ScatterND", f32(3, 2), i64(2, 1), f32(2, 3)), "one update"),
        (Case("TopK", f32(3), [4], outputs=2), "exceed"),
        (Case("Range", 0, 4, 0), "delta"),
        (Case("Range", 0.0, np.inf, 1.0), "no end"),
        (Case("ConstantOfShape", [2, -1]), "negative"),
        (Case("Resize", f32(3), None, [-1.0]), "positive"),
        (Case("Resize", f32(3), None, [2.0], [6]), "exactly one"),
        (Case("Einsum", f32(3), attrs={"equation": "i->j"}), "output letter"),
        (Case("DepthToSpace", f32(1, 6, 2, 2), attrs={"blocksize": 2}), "whole blocks"),
    ],
    ids=lambda value: getattr(value, "id", value),
)
def test_invalid_node_is_refused_at_load(case, message):
    with pytest.raises(lamina.ModelError, match=message):
        lamina.load(model_of(case))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Gather", f32(5, 2), feed([0, 5])), "index 5 .* size 5"),
        (Case("Gather", f32(5, 2), feed(-(2**63))), "size 5"),
        (Case("GatherElements", f32(2), i32(3, lo=-3, hi=-2)), "index -3 .* size 2"),
        (Case("GatherND", f32(5, 2), feed([[4, 2]])), "axis 1"),
        (Case("ScatterND", f32(5), feed([[7]]), f32(1)), "index 7 .* size 5"),
        (Case("ReverseSequence", f32(3, 1), feed([4])), "length 4"),
        (Case("Reshape", f32(2, 3), feed([-1, -1])), "one -1"),
        (Case("Reshape", f32(2, 3), feed([4, -1])), "as many elements"),
        (Case("Slice", f32(4), [0], [2], [0], feed([0])), "step"),
        (Case("Tile", f32(4), feed([-1])), "negative"),
    ],
    ids=lambda value: getattr(value, "id", value),
)
def test_invalid_data_is_refused_at_run_time(case, message):
    with pytest.raises(lamina.InputError, match=message):
        run(case)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Resize", f64(3), None, [2.0], attrs={"mode": "linear"}), "float64"),
    ],
)
def test_what_cannot_run_says_so(case, message):
    with pytest.raises(lamina.UnsupportedError, match=message):
        run(case)


@pytest.mark.parametrize(
    ("case", "shape", "rules"),
    [
        (Case("Slice", f32("n"), [0], [2**31 - 1]), ["n"], []),
        (Case("Slice", f32("n"), [-1], [-(2**63)], [0], [-1]), ["n"], []),
        (Case("Slice", f32("n"), [-8], [2**63 - 1]), ["min(n, 8)"], []),
        (Case("Reshape", f32("b", "s", 12), [0, 0, 3, 4]), ["b", "s", 3, 4], []),
        (Case("Reshape", f32("n"), [-1, 7]), ["n//7", 7], ["n % 7 == 0"]),
        (Case("s = Shape(z)  y = Reshape(x, s)", x=f32("a", 2, "b"), z=f32("b", "a", 2)), ["b", "a", 2], []),
        (Case("Resize", f32("h", "w"), None, [2, 1.5]), ["2*h", "3*w//2"], []),
    ],
)
def test_shapes_and_rules_are_plain(case, shape, rules):
    document = lamina.infer_shapes(model_of(case))
    output = case.build()[0].graph.output[0].name
    assert (document["values"][output]["shape"], document["rules"]) == (shape, rules)


def test_a_roll_keeps_its_dim():
    case = Case(
        "tail = Slice(x, cut, end)  head = Slice(x, zero, cut)  y = Concat<axis = 0>(tail, head)",
        x=f32("n"),
        cut=[3],
        zero=[0],
        end=[2**63 - 1],
    )
    assert lamina.infer_shapes(model_of(case))["values"]["y"]["shape"] == ["n"]


def test_slice_around_the_middle_of_a_table_drops_needless_clamps():
    case = Case(
        "n = Shape(z)  start = Sub(middle, n)  end = Add(middle, n)  y = Slice(rows, start, end)",
        z=f32("seq"),
        rows=const(f32(16)),
        middle=[8],
    )
    (dim,) = lamina.infer_shapes(model_of(case))["values"]["y"]["shape"]
    assert "2*seq" in dim
    for seq in range(30):
        assert eval(dim, {"seq": seq}) == run(case, seq=seq)["y"].size == len(range(16)[8 - seq : 8 + seq])


def test_undone_reshape_keeps_regions_tight():
    case = Case("flat = Reshape(x, line)  y = Reshape(flat, square)", x=f32(6, 6), line=[36], square=[6, 6])
    region = np.s_[1:3, 2:4]
    assert lamina.load(model_of(case)).input_regions({"y": region}) == {"x": region}


def test_position_table_bounds_the_sequence():
    case = Case(
        "s = Size(z)  positions = Range(zero, s, one)  y = Gather(rows, positions)",
        z=f32("seq"),
        rows=const(f32(8, 5)),
        zero=0,
        one=1,
    )
    assert lamina.infer_shapes(model_of(case))["symbols"]["seq"]["max"] == 8
    with pytest.raises(lamina.InputError, match="seq <= 8"):
        run(case, seq=9)
