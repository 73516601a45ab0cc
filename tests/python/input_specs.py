"""How a row of a table describes its inputs; see operator_table.py. This needs neither Lamina nor ONNX."""

import dataclasses
import re
from collections.abc import Callable
from functools import partial

import ml_dtypes
import numpy as np

# Names get these in order of appearance. They differ, so that mixing up two axes shows.
DEFAULT_SIZES = (3, 7, 9, 5, 6, 4, 8, 2)


def evaluate(term, sizes):
    return eval(term, {}, dict(sizes)) if isinstance(term, str) else term


@dataclasses.dataclass(frozen=True)
class Input:
    """A tensor that is made up for each run."""

    dtype: np.dtype
    dims: tuple
    lo: float | str | None = None
    hi: float | str | None = None
    values: Callable | None = None

    def make(self, rng, sizes):
        shape = tuple(evaluate(dim, sizes) for dim in self.dims)
        if self.values:
            return np.array(self.values(rng, shape), self.dtype, order="C").reshape(shape)
        lo, hi = {"b": (0, 2), "i": (-9, 10), "u": (0, 20)}.get(self.dtype.kind, (-2, 2))
        lo = lo if self.lo is None else evaluate(self.lo, sizes)
        hi = hi if self.hi is None else evaluate(self.hi, sizes)
        if self.dtype.kind in "biu":
            return np.asarray(rng.integers(lo, max(hi, lo + 1), shape, self.dtype))
        return np.asarray(rng.uniform(lo, hi, shape)).astype(self.dtype)


def tensor(dtype, *dims, lo=None, hi=None, values=None):
    return Input(np.dtype(dtype), dims, lo, hi, values)


f16, bf16, f32, f64 = (partial(tensor, t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
i8, i16, i32, i64 = (partial(tensor, t) for t in (np.int8, np.int16, np.int32, np.int64))
u8, u16, u32, u64 = (partial(tensor, t) for t in (np.uint8, np.uint16, np.uint32, np.uint64))
boolean = partial(tensor, np.bool_)


def const(value, dtype=None):
    """An initializer: made up from an Input of fixed shape, or with the given values."""
    if isinstance(value, Input):
        return Weight(value)
    if dtype is None and not isinstance(value, np.ndarray | np.generic):
        plain = np.asarray(value)
        dtype = np.int64 if plain.size == 0 else np.float32 if plain.dtype.kind == "f" else plain.dtype
    return np.asarray(value, dtype)


def feed(value, dtype=None):
    """An input that is not known until the model runs, and then has these values."""
    array = const(value, dtype)
    return tensor(array.dtype, *array.shape, values=lambda rng, shape: array)


@dataclasses.dataclass(frozen=True)
class Weight:
    like: Input


def runs(row_sizes, operands):
    """Yields the sizes of each run, with the name of its edge ("h=0"), or None for the row's own."""
    dims = [dim for value in operands.values() if isinstance(value, Input) for dim in value.dims]
    names = dict.fromkeys(re.findall(r"\b[A-Za-z_]\w*\b(?!\()", " ".join(map(str, dims))))
    defaults = {name: DEFAULT_SIZES[index % len(DEFAULT_SIZES)] for index, name in enumerate(names)}
    for sizes in row_sizes:
        yield defaults | sizes, None
    for name in names:
        for size in (0, 1):
            sizes = defaults | row_sizes[0] | {name: size}
            if all(evaluate(dim, sizes) >= 0 for dim in dims):
                yield sizes, f"{name}={size}"
