"""The structure of TensorFlow's graphs: functions, frames, variables, and what is refused."""

import numpy as np
import pytest

import lamina
from graph_defs import (
    constant,
    dims,
    dtype,
    dtypes,
    field,
    function,
    function_name,
    graph,
    node,
    placeholder,
    shape,
    stands_for,
)

X = np.float32([[1, 2], [3, 4]])


def run(model, output="y", **feeds):
    return lamina.load(model, outputs=[output]).run(feeds)[output]


def shapes(model, *outputs, **options):
    values = lamina.infer_shapes(model, outputs=list(outputs) or None, **options)["values"]
    return {name: value["shape"] for name, value in values.items()}


def call(name, callee, *inputs, **attrs):
    return node(name, "PartitionedCall", *inputs, f=function_name(callee, **attrs), Tout=dtypes("float32"))


def growing_loop(prefix=""):
    """Appends x to itself until it has six rows or more."""
    frame = {"frame_name": "loop"}
    return graph(
        placeholder("x", 2, 2),
        node("enter", prefix + "Enter", "x", **frame),
        node("rows", "Enter", "x", is_constant=True, **frame),
        node("merge", prefix + "Merge", "next", "enter"),
        node("size", "Size", "merge"),
        constant("twelve", 12, "^merge", of="int32"),
        node("less", "Less", "size", "twelve"),
        node("cond", "LoopCond", "less"),
        node("switch", prefix + "Switch", "merge", "cond"),
        constant("axis", 0, of="int32"),
        node("longer", "ConcatV2", "switch:1", "rows", "axis"),
        node("next", prefix + "NextIteration", "longer"),
        node("y", prefix + "Exit", "switch"),
    )


@pytest.mark.parametrize("prefix", ["", "Ref"])
def test_a_growing_loop_variable_is_widened(prefix):
    model = growing_loop(prefix)
    np.testing.assert_array_equal(run(model, x=X), np.tile(X, (3, 1)))
    found = shapes(model, "y")
    assert found["enter:0"] == found["rows:0"] == [2, 2]
    for name in ("merge:0", "switch:1", "longer:0", "next:0"):
        assert isinstance(found[name][0], str) and found[name][1] == 2, name
    assert found["y:0"][0] != 2


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_lowered_case_takes_its_last_branch_for_any_other_index(count):
    model = graph(
        placeholder("x", 2, 2),
        placeholder("index", of="int32"),
        node("switch", "_SwitchN", "x", "index", num_outs=count),
        *(constant(f"times{k}", [k + 1, 1], of="int32") for k in range(count)),
        *(node(f"side{k}", "Tile", f"switch:{k}", f"times{k}") for k in range(count)),
        node("y", "Merge", *(f"side{k}" for k in reversed(range(count)))),
    )
    for index in range(-1, count + 1):
        times = index + 1 if 0 <= index < count else count
        np.testing.assert_array_equal(run(model, x=X, index=np.array(index, "int32")), np.tile(X, (times, 1)))
    assert shapes(model, "y")[f"side{count - 1}:0"] == [2 * count, 2]


def test_a_tensor_inside_a_loop_is_no_output():
    with pytest.raises(lamina.InputError, match="'longer' lies inside a loop"):
        lamina.load(growing_loop(), outputs=["longer"])


LEAKY = function(
    "leaky",
    ["a"],
    {"b": "relu:activations:0"},
    node("relu", "LeakyRelu", "a", alpha=stands_for("slope"), T=stands_for("T")),
    defaults={"slope": field(4, 0.5)},
)


def test_each_call_has_its_own_attributes_and_shapes():
    outer = function(
        "outer", ["a"], {"b": "inner:output:0"}, call("inner", "leaky", "a", slope=stands_for("steep"))
    )
    model = graph(
        placeholder("x", -1, 2),
        placeholder("z", 3),
        node("usual", "leaky", "x", T=dtype("float32")),
        node("direct", "leaky", "x", slope=0.25),
        call("nested", "outer", "z", steep=field(4, 2.0)),
        functions=[LEAKY, outer],
    )
    results = lamina.load(model).run({"x": -X, "z": np.float32([-1, 0, 1])})
    assert (results["usual"][0, 0], results["direct"][0, 0], results["nested"][0]) == (-0.5, -0.25, -2)
    found = shapes(model)
    assert (found["usual/relu:0"], found["nested/inner/relu:0"]) == (["x_dim0", 2], [3])


def test_a_function_is_analysed_on_its_own():
    found = shapes(graph(placeholder("x"), functions=[LEAKY]), function="leaky", input_shapes={"a": ["n", 7]})
    assert found["relu:0"] == found["b"] == ["n", 7]


def test_the_check_for_uninitialised_variables_folds():
    model = graph(
        node("old", "VariableV2", dtype=dtype("float32"), shape=shape(2)),
        node("new", "VarHandleOp", dtype=dtype("float32"), shape=shape(3)),
        node("a", "IsVariableInitialized", "old"),
        node("b", "VarIsInitializedOp", "new"),
        placeholder("other", of="bool"),
        *(node(f"{name}/all", "Pack", "a", last) for name, last in (("y", "b"), ("z", "other"))),
        *(node(f"{name}/not", "LogicalNot", f"{name}/all") for name in "yz"),
        *(node(name, "Where", f"{name}/not") for name in "yz"),
    )
    assert run(model).shape == (0, 1)
    assert shapes(model, "y")["y"] == [0, 1]
    assert run(model, "z", other=np.array(False)).tolist() == [[1]]


def test_the_report_of_uninitialised_variables_is_empty():
    def report(last):
        return graph(
            node("v", "VarHandleOp", dtype=dtype("float32"), shape=shape(3)),
            node("ready", "VarIsInitializedOp", "v"),
            constant("never", False, of="bool"),
            node("flags", "Pack", "ready", last),
            node("not", "LogicalNot", "flags"),
            constant("flat", [-1], of="int32"),
            node("mask", "Reshape", "not", "flat"),
            node("where", "Where", "mask"),
            node("indices", "Squeeze", "where"),
            node("names", "Const", dtype=dtype("string")),
            constant("axis", 0, of="int32"),
            node("y", "GatherV2", "names", "indices", "axis", Tparams=dtype("string")),
        )

    assert run(report("ready")).shape == (0,)
    with pytest.raises(lamina.UnsupportedError, match="GatherV2 on string"):
        run(report("never"))


def test_a_variable_without_a_value_has_a_shape_but_does_not_run():
    model = graph(node("v", "VariableV2", dtype=dtype("float32"), shape=shape(2, 5)), node("y", "Relu", "v"))
    assert shapes(model, "y")["y"] == [2, 5]
    with pytest.raises(lamina.UnsupportedError, match="freeze the graph"):
        lamina.load(model, outputs=["y"])


def test_an_update_matters_only_if_an_output_waits_for_it():
    model = graph(
        placeholder("x", 2, 2),
        node("steps", "VarHandleOp", dtype=dtype("float32"), shape=shape()),
        node("count", "AssignAddVariableOp", "steps", "x"),
        node("y", "Neg", "x"),
        node("counted", "Neg", "x", "^count"),
    )
    np.testing.assert_array_equal(run(model, x=X), -X)
    with pytest.raises(lamina.UnsupportedError, match=r"'count': it updates a variable.*for inference"):
        lamina.load(model, outputs=["counted"])


def test_the_training_side_of_a_branch_fails_only_when_it_is_taken():
    model = graph(
        placeholder("x", 2, 2),
        placeholder("training", of="bool"),
        node("switch", "Switch", "x", "training"),
        node("update", "AssignSub", "switch:1", "switch:1"),
        node("noisy", "Mystery", "switch:1", "^update"),
        node("plain", "Neg", "switch:0"),
        node("y", "Merge", "noisy", "plain"),
    )
    np.testing.assert_array_equal(run(model, x=X, training=np.array(False)), -X)
    with pytest.raises(lamina.InputError, match="updates a variable"):
        run(model, x=X, training=np.array(True))


def test_unsupported_operators_are_listed_together():
    model = graph(
        placeholder("x", 2),
        placeholder("text", of="string"),
        node("a", "Mystery", "x"),
        node("b", "StringToNumber", "text"),
        node("logged", "ScalarSummary", "text", "x"),
        node("y", "AddV2", "a:1", "b", "^logged"),
    )
    with pytest.raises(lamina.UnsupportedError) as refusal:
        lamina.load(model, outputs=["y"])
    assert all(name in str(refusal.value) for name in ("Mystery", "StringToNumber", "Placeholder of string"))
    assert "Summary" not in str(refusal.value)


def test_an_input_has_the_rank_that_its_reader_needs():
    open_input = node("x", "Placeholder", dtype=dtype("float32"))
    assert shapes(graph(open_input, constant("w", X), node("y", "MatMul", "x", "w")), "y")["y"] == [
        "x_dim0",
        2,
    ]
    assert shapes(graph(open_input, node("y", "Relu", "x")), "y")["y"] is None


def test_a_placeholder_that_is_not_needed_may_be_fed():
    model = graph(placeholder("x", 2, 2), placeholder("labels", 2), node("y", "Neg", "x"))
    for extra in ({}, {"labels": X[0]}):
        np.testing.assert_array_equal(run(model, x=X, **extra), -X)


def listed(*values, sizes):
    tensor = field(1, 3) + field(2, dims(sizes)) + b"".join(field(7, value) for value in values)
    return graph(node("y", "Const", dtype=dtype("int32"), value=field(8, tensor)))


@pytest.mark.parametrize(("values", "expected"), [((), [0] * 3), ((-4,), [-4] * 3), ((1, 2), [1, 2, 2])])
def test_a_constant_repeats_its_last_element(values, expected):
    assert run(listed(*values, sizes=[3])).tolist() == expected


def test_a_long_chain_does_not_exhaust_the_stack():
    chain = [node(f"n{index + 1}", "Identity", f"n{index}") for index in range(30_000)]
    np.testing.assert_array_equal(run(graph(placeholder("n0", 2, 2), *chain), "n30000", n0=X), X)


def doubling_calls(levels):
    bodies = [
        function(
            f"f{k}",
            ["a"],
            {"b": "two:output:0"},
            call("one", f"f{k + 1}", "a"),
            call("two", f"f{k + 1}", "one:output:0"),
        )
        for k in range(levels)
    ]
    return [*bodies, function(f"f{levels}", ["a"], {"b": "a"})]


@pytest.mark.parametrize(
    ("nodes", "functions", "message"),
    [
        ([node("y", "Neg", "z"), node("z", "Neg", "y")], [], "cycle"),
        ([node("y", "Neg", "nobody")], [], "no node makes the tensor 'nobody'"),
        ([node("y", "Neg", "x:3")], [], "has no output 3"),
        ([node("y", "Neg", "x"), node("y", "Abs", "x")], [], "two nodes are named 'y'"),
        ([node("y", "Merge", "x", "x")], [], "neither tf.cond nor tf.while_loop"),
        ([node("y", "Exit", "x")], [], "neither tf.cond nor tf.while_loop"),
        ([call("y", "absent", "x")], [], "'absent' is not in the graph's library"),
        ([call("y", "leaky", "x", "x")], [LEAKY], "takes 1 arguments, not 2"),
        (
            [call("y", "f", "x")],
            [function("f", ["a"], {"b": "c:output:0"}, call("c", "f", "a"))],
            "call itself",
        ),
        ([call("y", "f0", "x")], doubling_calls(40), "more than 1000000 nodes"),
    ],
)
def test_broken_graphs_are_refused(nodes, functions, message):
    with pytest.raises((lamina.ModelError, lamina.UnsupportedError), match=message):
        lamina.load(graph(placeholder("x", 2), *nodes, functions=functions), outputs=["y"])
