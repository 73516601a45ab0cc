"""The checks that each row of the operator table gets. operator_table.py describes them."""

import contextlib
import warnings

import numpy as np
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import lamina

TOLERANCES = {
    "float64": (1e-7, 1e-9),
    "float32": (1e-4, 2e-5),
    "float16": (1e-2, 1e-2),
    "bfloat16": (4e-2, 4e-2),
}


def onnxruntime_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def make_reference(case, model, operands):
    """Returns a function from feeds to the list of expected outputs."""
    if callable(case.reference):

        def call(feeds):
            result = case.reference(*(operands | feeds).values())
            return result if isinstance(result, list | tuple) else [result]

        return call
    if case.reference == "ort":
        with contextlib.suppress(NoKernel):
            session = onnxruntime_session(model)
            # It has no way to take or return bfloat16 as a NumPy array.
            if not any("bfloat16" in info.type for info in session.get_inputs() + session.get_outputs()):
                return lambda feeds: session.run(None, feeds)
    evaluator = ReferenceEvaluator(model)
    return lambda feeds: evaluator.run(None, feeds)


def assert_same(actual, expected, case, what):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if actual.tobytes() == expected.tobytes():
        return
    if actual.dtype.name not in TOLERANCES and case.atol is None:
        np.testing.assert_array_equal(actual, expected, err_msg=what)
        return
    rtol, atol = TOLERANCES.get(actual.dtype.name, (0, 0))
    rtol, atol = rtol if case.rtol is None else case.rtol, atol if case.atol is None else case.atol
    np.testing.assert_allclose(
        actual.astype(np.float64), expected.astype(np.float64), rtol, atol, err_msg=what
    )


def symbol_sizes(document, shapes, feeds):
    """The size of each input dim, under Lamina's name for it. `shapes` has each input's declared dims."""
    declared = {
        dim: size for name, dims in shapes.items() for dim, size in zip(dims, feeds[name].shape, strict=True)
    }
    sources = {name: symbol.get("source_name", name) for name, symbol in document["symbols"].items()}
    return {name: declared[source] for name, source in sources.items() if source in declared}


def check_shapes(case, document, dims, arrays, what):
    bound = dict(dims)
    claims = list(document["rules"])
    for name, array in arrays.items():
        inferred = document["values"][name]
        if inferred["shape"] is None:
            assert case.unknown_dims, f"{what}: the rank of {name} is unknown"
            continue
        assert (inferred["dtype"], len(inferred["shape"])) == (array.dtype.name, array.ndim), (
            f"{what}: {name}"
        )
        for dim, size in zip(inferred["shape"], array.shape, strict=True):
            if case.unknown_dims and dim in document["symbols"]:
                bound.setdefault(dim, size)
            claims.append(f"({dim}) == {size}")
    for name, size in bound.items():
        limits = document["symbols"][name]
        assert limits["min"] is None or size >= limits["min"], f"{what}: {name} is {size}, outside {limits}"
        assert limits["max"] is None or size <= limits["max"], f"{what}: {name} is {size}, outside {limits}"
    for claim in claims:
        try:
            assert eval(claim, {}, bound), f"{what}: `{claim}` is false for {bound}"
        except NameError:
            assert case.unknown_dims, f"{what}: `{claim}` has a dim that is not known at load"


def permuted(array, order):
    """The same values, with the axes in this order in memory."""
    return array.transpose(order).copy().transpose(np.argsort(order))


def channels_last(array, rng):
    return permuted(array, [0, *range(2, array.ndim), 1]) if array.ndim >= 3 else array.T.copy().T


def shuffled(array, rng):
    return permuted(array, rng.permutation(array.ndim)) if array.ndim else array


def spaced(array, rng):
    """The same values, with gaps of poison between them, and some axes running backwards."""
    steps = rng.choice([1, 2, -1], array.ndim)
    shape = [size * abs(step) + 1 for size, step in zip(array.shape, steps, strict=True)]
    room = poison(np.zeros(shape, array.dtype), rng)
    view = room[(*(slice(None, None, step) for step in steps), ...)][(*map(slice, array.shape), ...)]
    view[...] = array
    return view


def poison(array, rng):
    """An array like this one, whose every element spoils a result that uses it."""
    if array.dtype.kind == "b":
        return np.asarray(~array)
    if array.dtype.kind in "iu":
        return np.full_like(array, np.iinfo(array.dtype).max - 2)
    # A maximum or a comparison may swallow a NaN.
    return np.full_like(array, rng.choice([np.nan, np.nan, 6e4, -6e4]))


def random_slice(size, rng):
    if size == 0 or rng.random() < 0.25:
        return slice(0, size)
    begin = int(rng.integers(size))
    return slice(begin, int(rng.integers(begin, size)) + 1)


def check_region(case, model, feeds, dims, whole, layout, rng, what):
    names = [name for name in whole if rng.random() < 0.6] or [list(whole)[rng.integers(len(whole))]]
    region = {name: tuple(random_slice(size, rng) for size in whole[name].shape) for name in names}
    what = f"{what}, region {region}"
    if not case.unknown_dims:
        needed = model.input_regions(region, dims)
        what = f"{what}, which needs {needed}"
        poisoned = {name: poison(array, rng) for name, array in feeds.items()}
        for name, box in needed.items():
            poisoned[name][box] = feeds[name][box]
        feeds = poisoned
    parts = model.run({name: layout(array, rng) for name, array in feeds.items()}, region=region)
    assert sorted(parts) == sorted(region), what
    for name, box in region.items():
        assert_same(parts[name], whole[name][box], case, f"{what}: {name}")


def row_major(array, rng):
    return array


def check_layouts_and_regions(case, models, feeds, dims, whole, layouts, rng, what):
    for turn, layout in enumerate(layouts):
        here = f"{what}, {layout.__name__} inputs"
        again = models[(turn + 1) % 2].run({name: layout(array, rng) for name, array in feeds.items()})
        for name, array in whole.items():
            assert_same(again[name], array, case, f"{here}: {name}")
        check_region(case, models[turn % 2], feeds, dims, whole, layout, rng, here)


def expected_outputs(reference, feeds, may_refuse):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return reference(feeds)
    except Exception:
        if may_refuse:
            return None
        raise


def check_run(case, models, document, shapes, feeds, outputs, expected, edge, rng, what):
    """All checks at one size. `expected` is None if the reference gives no result."""
    try:
        whole = models[0].run(feeds)
    except (lamina.InputError, lamina.ModelError) as error:
        if expected is None or edge in case.refuses:
            return
        raise AssertionError(f"{what}: the reference runs, but Lamina refuses: {error}") from error
    assert list(whole) == outputs, what
    if expected is not None:
        for (name, actual), wanted in zip(whole.items(), expected, strict=True):
            assert_same(actual, wanted, case, f"{what}: {name}")
    dims = symbol_sizes(document, shapes, feeds)
    # The shapes are stated under the listed assumptions, which only an edge size may break.
    if not edge or all(eval(assumption, {}, dims) for assumption in document["assumptions"]):
        check_shapes(case, document, dims, feeds | whole, what)
    layouts = [channels_last] if edge else [row_major, row_major, channels_last, shuffled, spaced]
    check_layouts_and_regions(case, models, feeds, dims, whole, layouts, rng, what)


def check_case(case):
    proto, operands = case.build()
    reference = make_reference(case, proto, operands)
    encoded = proto.SerializeToString()
    models = [lamina.load(encoded, threads=threads) for threads in (1, 2)]
    document = lamina.infer_shapes(encoded)
    shapes = {info.name: operands[info.name].dims for info in proto.graph.input}
    outputs = [info.name for info in proto.graph.output]
    rng = case.rng()
    for sizes, edge in case.runs(operands):
        feeds = {name: operands[name].make(rng, sizes) for name in shapes}
        expected = None if edge in case.skip else expected_outputs(reference, feeds, edge is not None)
        check_run(case, models, document, shapes, feeds, outputs, expected, edge, rng, f"at {sizes}")
