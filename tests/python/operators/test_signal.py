"""Fourier transforms, windows and filter banks."""

import numpy as np
import pytest

import lamina
from operator_table import Case, const, f32, feed, table

INVERSE, ONESIDED = {"inverse": 1}, {"onesided": 1}

EMPTY = {"n=0": "NumPy leaves the inverse of an empty spectrum uninitialised"}


def dft(*inputs, **options):
    return Case("DFT", *inputs, reference="onnx", atol=3e-4, **options)


def stft(*inputs, **options):
    def reference(signal, step, window=None, length=None):
        values = signal if signal.ndim == 2 else signal @ [1, 1j][: signal.shape[2]]
        window = np.ones(length) if window is None else window
        frames = np.lib.stride_tricks.sliding_window_view(values, len(window), 1)[:, ::step]
        bins = np.fft.fft(frames * window)[..., : None if options.get("attrs") else len(window) // 2 + 1]
        return np.stack([bins.real, bins.imag], -1).astype(np.float32)

    return Case("STFT", *inputs, reference=reference, atol=1e-4, **options)


LENGTHS = [{"n": n} for n in (16, 2, 30, 49, 143, 17, 202, 400)]

test_dft = table(
    [
        dft(f32("b", "n", 1), sizes=LENGTHS),
        dft(f32("b", "n", 2), attrs=INVERSE, sizes=[*LENGTHS, {"b": 37, "n": 19}, {"b": 1, "n": 5000}]),
        dft(f32("b", "n", 1), attrs=ONESIDED, sizes=LENGTHS),
        dft(f32("b", "n", 2), attrs=INVERSE | ONESIDED, sizes=LENGTHS),
        *(
            dft(f32("b", "n", 2), length, attrs=INVERSE | ONESIDED, skip=EMPTY)
            for length in (5, 13, 20, 40, 45)
        ),
        *(dft(f32("n", "b", 3, 2), length, 0) for length in (2, 23)),
        dft(f32("b", "n", 5, 2), opset=17),
        dft(f32("b", 4, "n", 1), attrs={"axis": 2}, opset=17),
        dft(f32("b", "n", 1), feed(6), feed(-3), attrs=ONESIDED, unknown_dims=True),
    ]
)

test_stft = table(
    [
        stft(f32("b", "n", 1), 5, const(f32(20)), sizes=[{"n": 333}, {"n": 20}]),
        stft(f32("b", "n"), 160, f32(400), 400, sizes={"n": 4000}),
        stft(f32("b", "n", 2), 19, None, 37, attrs={"onesided": 0}, sizes={"n": 90}),
        stft(f32(2, 50, 1), feed(3), f32("k"), unknown_dims=True),
    ]
)

test_windows = table(
    [
        *(
            Case(f"{name}Window", size, attrs={"periodic": periodic})
            for name in ("Hann", "Hamming", "Blackman")
            for size, periodic in [(10, 0), (1500, 1)]
        ),
        Case("HannWindow", feed(9), attrs={"output_datatype": 11}, unknown_dims=True),
        Case("n = Size(x)  y = HannWindow(n)", x=f32("n")),
        Case("MelWeightMatrix", 8, 16, 8192, 0.0, 4096.0),
        Case("MelWeightMatrix", 80, 400, 16000, feed(20.0), feed(7600.0)),
    ]
)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("DFT", f32(2, 4, 3)), "last dim"),
        (Case("DFT", f32(2, 4, 2), None, -1), "last axis"),
        (Case("DFT", f32(2, 4, 2), 0), "positive"),
        (Case("STFT", f32(1, 9, 1), 0, None, 4), "frame_step"),
        (Case("STFT", f32(1, 9, 1), 1, f32(3), 4), "as long as a frame"),
        (Case("MelWeightMatrix", 8, 16, 8000, 0.0, 9000.0), "half the sample rate"),
    ],
)
def test_refusals(case, message):
    with pytest.raises(lamina.ModelError, match=message):
        lamina.load(case.build()[0].SerializeToString())


@pytest.mark.parametrize("length", [360, 101])
def test_a_line_has_the_same_bits_alone_and_among_others(length):
    model = lamina.load(Case("DFT", f32("b", "n", 2)).build()[0].SerializeToString())
    x = np.random.default_rng(0).standard_normal((21, length, 2), np.float32)
    x[6] = np.nan
    np.testing.assert_array_equal(model.run({"in0": x[7:8]})["out0"], model.run({"in0": x})["out0"][7:8])


def test_a_short_transform_keeps_its_weakest_bins():
    window = (0.5 - 0.5 * np.cos(np.arange(20) * np.pi / 10)).astype(np.float32)
    levels = np.linspace(0.01, 1, 500, dtype=np.float32)[:, None]
    bins = lamina.ops.STFT(levels.repeat(20, 1), np.int64(5), window)[:, 0]
    np.testing.assert_allclose(bins[..., 0], levels * np.fft.rfft(window.astype(np.float64)).real, 1e-5)
