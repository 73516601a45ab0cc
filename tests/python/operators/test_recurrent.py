"""RNN, GRU and LSTM."""

import numpy as np
import pytest

import lamina
from operator_checks import onnxruntime_session
from operator_table import Case, const, f32, i32, table

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
NO_STEP = {"t=0": "undefined without a time step"}
NO_BATCH = {"b=0": "crashes"}


def through_time_first(twin):
    """ONNX Runtime has only layout 0. `twin` is the same node in that layout, with no constant input."""

    def reference(*operands):
        session = onnxruntime_session(twin.build()[0])
        feeds = {
            f"in{index}": operand.swapaxes(0, 1).copy() if index in (0, 5, 6) else operand
            for index, operand in enumerate(operands)
            if operand is not None
        }
        sequence, *states = session.run(None, feeds)
        return [sequence.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]

    return reference


def recurrent(op, id, extras="", *, hidden=11, packed=True, outputs=None, sizes=({},), **attrs):
    """`extras` names the optional inputs: b(ias), l(engths), s(tates) and p(eepholes)."""
    directions = 2 if attrs.get("direction") == "bidirectional" else 1
    units = GATES[op] * hidden
    batch_first = attrs.get("layout") == 1

    def weight(*dims):
        operand = f32(directions, *dims, lo=-0.4, hi=0.4)
        return const(operand) if packed else operand

    state = f32("b", directions, hidden) if batch_first else f32(directions, "b", hidden)
    state = state if "s" in extras else None
    inputs = [
        f32("b", "t", 5) if batch_first else f32("t", "b", 5),
        weight(units, 5),
        weight(units, hidden),
        weight(2 * units) if "b" in extras else None,
        i32("b", lo=0, hi="t+1") if "l" in extras else None,
        state,
    ]
    if op == "LSTM":
        inputs += [state, weight(3 * hidden) if "p" in extras else None]
    reference = "ort"
    if batch_first:
        reference = through_time_first(recurrent(op, id, extras, packed=False, **(attrs | {"layout": 0})))
    return Case(
        op,
        *inputs,
        attrs={"hidden_size": hidden, **attrs},
        outputs=outputs or (3 if op == "LSTM" else 2),
        sizes=sizes,
        reference=reference,
        skip=NO_STEP | NO_BATCH,
        id=f"{op}-{id}",
    )


def common_rows(op):
    return [
        recurrent(op, "plain"),
        recurrent(op, "wide", "bs", hidden=40, sizes=[{}, {"t": 4, "b": 30}]),
        recurrent(op, "long", "bl", direction="bidirectional", sizes=[{"t": 110, "b": 1}, {"t": 40, "b": 4}]),
        recurrent(op, "in-parts", "b", hidden=130, sizes=[{"t": 3, "b": 2}]),
        recurrent(op, "reverse", "bl", direction="reverse"),
        recurrent(op, "bidirectional", "blsp", direction="bidirectional"),
        recurrent(op, "batch-first", "bls", layout=1, direction="bidirectional"),
        recurrent(op, "weights-as-inputs", "bsp", packed=False, direction="bidirectional"),
        recurrent(op, "clip", "b", clip=0.5),
        recurrent(op, "sequence-only", outputs=["y"]),
        recurrent(op, "state-only", "bl", outputs=["", "h"], direction="bidirectional"),
    ]


test_recurrent = table(
    [
        *(row for op in GATES for row in common_rows(op)),
        recurrent("RNN", "activations", "b", direction="bidirectional", activations=["Relu", "Sigmoid"]),
        recurrent("GRU", "linear-before-reset", "bls", linear_before_reset=1, direction="bidirectional"),
        recurrent(
            "GRU",
            "activations",
            "b",
            activations=["HardSigmoid", "Softsign"],
            activation_alpha=[0.3],
            activation_beta=[0.4],
        ),
        recurrent("LSTM", "input-forget", "bs", input_forget=1),
        recurrent("LSTM", "cell-only", "b", outputs=["", "", "c"]),
        recurrent(
            "LSTM",
            "activations",
            "b",
            activations=["Sigmoid", "LeakyRelu", "ScaledTanh"],
            activation_alpha=[0.1, 0.7],
            activation_beta=[1.5],
        ),
        Case(
            "RNN",
            f32(0, "b", 2),
            const(f32(1, 3, 2)),
            const(f32(1, 3, 3)),
            outputs=2,
            reference=lambda x, w, r: [
                np.zeros((0, 1, x.shape[1], 3), np.float32),
                np.zeros((1, x.shape[1], 3), np.float32),
            ],
            id="no-time-step",
        ),
    ]
)


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_outside_the_time_axis_is_refused(length):
    model = lamina.load(recurrent("GRU", "", "l").build()[0].SerializeToString())
    with pytest.raises(
        lamina.InputError, match=f"sequence 1 has the length {length}, but it must be from 0 to 3"
    ):
        model.run({"in0": np.ones((3, 2, 5), np.float32), "in4": np.array([2, length], np.int32)})


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"direction": "both"}, "'direction' is 'both'"),
        ({"hidden_size": 12}, "R must be"),
        ({"activations": ["Tanh"]}, "must name 3 functions"),
        ({"clip": -1.0}, "'clip' is -1"),
    ],
)
def test_a_bad_attribute_is_refused_at_load(attrs, message):
    with pytest.raises(lamina.ModelError, match=message):
        lamina.load(recurrent("LSTM", "", **attrs).build()[0].SerializeToString())
