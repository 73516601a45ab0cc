"""A feed that holds only its region is never read beyond it, whatever the budget makes of the plan."""

import ctypes
import mmap
import subprocess
import sys

import numpy as np

import lamina
from random_graphs import RandomGraph
from small_models import encode

GUARD = 16 << 20


def fenced(array, at_end):
    """A copy between pages that cannot be read, which touches them at its start or at its end."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * GUARD), np.uint8)
    for start in (0, GUARD + room):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(GUARD), 0)
            == 0
        )
    start = GUARD + (room - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def check(data, feeds, dims, region):
    """With no budget, and with the least one, which brings out the frugal compilation."""
    free = lamina.load(data, threads=1)
    needed, expected = free.input_regions(region, dims), free.run(feeds, region=region)
    for at_end in (False, True):
        parts = {name: fenced(array[needed[name]], at_end) for name, array in feeds.items()}
        try:
            tight = lamina.load(data, threads=1, memory_budget=0)
            tight.run(parts, region=region, dims=dims)
        except lamina.BudgetError as error:
            tight = lamina.load(data, threads=1, memory_budget=error.minimum_bytes)
        for model in (free, tight):
            for name, found in model.run(parts, region=region, dims=dims).items():
                scale = np.abs(np.nan_to_num(expected[name])).max(initial=1)
                np.testing.assert_allclose(found, expected[name], atol=1e-3 * scale)


FRUGAL = [
    "y = Softmax(t)",
    "y = LayerNormalization(t, one)",
    "y = InstanceNormalization(t, ones, ones)",
    "y = GroupNormalization<num_groups = 2>(t, ones, ones)",
    "k = Transpose<perm = [0, 1, 3, 2]>(x)  s = MatMul(t, k)  p = Softmax(s)  y = MatMul(p, x)",
    "q = Reshape(t, flat)  k = Transpose<perm = [0, 2, 1]>(q)  s = MatMul(q, k)  p = Softmax(s)"
    "  o = MatMul(p, q)  shape = Shape(x)  y = Reshape(o, shape)",
    "y = Attention(t, x, x)",
    "half = Slice(x, zero, two, axis)  y = Attention(t, half, half)",
]


def check_all(seeds):
    constants = {"one": np.float32([1]), "ones": np.ones(4, np.float32), "flat": np.int64([-1, 48, 64])}
    constants |= {"zero": np.int64([0]), "two": np.int64([2]), "axis": np.int64([1])}
    x = np.random.default_rng(0).standard_normal((3, 4, 48, 64), np.float32)
    for body in FRUGAL:
        data = encode(f"(float[n, 4, 48, 64] x) => (y) {{ t = Relu(x)  {body} }}", opset=23, **constants)
        for box in (np.s_[1:2, 1:2, 8:16, 4:12], np.s_[0:2, 1:2], np.s_[1:3, 1:3, 40:], np.s_[:, 3:]):
            print(body, box, flush=True)
            check(data, {"x": x}, {"n": 3}, {"y": box})
    for seed in seeds:
        print("seed", seed, flush=True)
        g = RandomGraph(seed)
        region = {}
        for name, array in lamina.load(g.model).run(g.feeds).items():
            starts = [g.between(0, max(size - 1, 0)) for size in array.shape]
            region[name] = tuple(
                slice(a, a + 1 + size // 3) for a, size in zip(starts, array.shape, strict=True)
            )
        check(g.model, g.feeds, g.dims, region)


def test_nothing_beyond_the_region_is_read():
    done = subprocess.run([sys.executable, __file__, "0", "60"], capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout.splitlines()[-1:], done.stderr)


if __name__ == "__main__":
    check_all(range(int(sys.argv[1]), int(sys.argv[2])))
