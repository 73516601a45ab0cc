// Stockham's FFT, which needs no reordering. In each pass, runs of adjacent elements share their twiddle
// factors. A run starts as one element of each line and grows by each radix, so vectors are filled across
// lines where there are several, and along the line where there is one.
#include "kernels/signal/fft.h"

#include <complex>
#include <numbers>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/signal/fft.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

static_assert(kFloatLanes <= kFftOverrun);

struct Complex {
  // On NEON, GCC compiles an implicit constructor for the wrong target, and cannot inline a vector's into it.
  HWY_INLINE Complex() {}  // NOLINT(modernize-use-equals-default)
  HWY_INLINE Complex(Floats re, Floats im) : real(re), imaginary(im) {}

  Floats real;
  Floats imaginary;
};

HWY_INLINE Complex plus(Complex a, Complex b) {
  return {hn::Add(a.real, b.real), hn::Add(a.imaginary, b.imaginary)};
}
HWY_INLINE Complex minus(Complex a, Complex b) {
  return {hn::Sub(a.real, b.real), hn::Sub(a.imaginary, b.imaginary)};
}
HWY_INLINE Complex times_i(Complex a) { return {hn::Neg(a.imaginary), a.real}; }
HWY_INLINE Complex times(Complex a, float real, float imaginary) {
  return {hn::NegMulAdd(a.imaginary, splat(imaginary), hn::Mul(a.real, splat(real))),
          hn::MulAdd(a.real, splat(imaginary), hn::Mul(a.imaginary, splat(real)))};
}
HWY_INLINE Complex plus_scaled(Complex sum, Complex a, float factor) {
  return {hn::MulAdd(a.real, splat(factor), sum.real), hn::MulAdd(a.imaginary, splat(factor), sum.imaginary)};
}

struct Pass {
  int64_t length;
  int64_t lines;
  Planes roots;
  Planes from;
  Planes to;
  int64_t done = 1;  ///< The product of the radices so far.
};

/// A transform of a few points, in place. Root k of their number is `roots[k * step]`.
HWY_INLINE void butterfly(Complex* x, int radix, Planes roots, int64_t step) {
  if (radix == 2) {
    x[1] = minus(std::exchange(x[0], plus(x[0], x[1])), x[1]);
  } else if (radix == 4) {
    const Complex even[] = {plus(x[0], x[2]), minus(x[0], x[2])};
    const Complex odd[] = {plus(x[1], x[3]), times_i(minus(x[3], x[1]))};
    LAMINA_UNROLLED(k, 2) {
      x[k] = plus(even[k], odd[k]);
      x[k + 2] = minus(even[k], odd[k]);
    }
  } else {
    // Points j and radix - j have conjugate factors.
    const Complex first = x[0];
    Complex sums[7];
    Complex differences[7];
    for (int j = 1; j <= radix / 2; ++j) {
      sums[j] = plus(x[j], x[radix - j]);
      differences[j] = minus(x[j], x[radix - j]);
      x[0] = plus(x[0], sums[j]);
    }
    for (int k = 1; k <= radix / 2; ++k) {
      Complex cosines = first;
      Complex sines{splat(0), splat(0)};
      for (int j = 1, root = k; j <= radix / 2; ++j, root += root + k < radix ? k : k - radix) {
        cosines = plus_scaled(cosines, sums[j], roots.real[root * step]);
        sines = plus_scaled(sines, differences[j], roots.imaginary[root * step]);
      }
      x[k] = plus(cosines, times_i(sines));
      x[radix - k] = minus(cosines, times_i(sines));
    }
  }
}

/// Runs each pass of a radix that the length has. With `kRadix` 0, that is known only now.
template <int kRadix>
HWY_NOINLINE void run_passes(Pass& state, int other_radix = 0) {
  const int radix = kRadix != 0 ? kRadix : other_radix;
  for (; state.length / state.done % radix == 0; state.done *= radix, std::swap(state.from, state.to)) {
    const Pass pass = state;
    const int64_t run = pass.done * pass.lines;
    const int64_t step = pass.length / radix;
    const int64_t groups = step / pass.done;
    for (int64_t group = 0; group < groups; ++group) {
      // The last vector goes first, so that what it spills into the next run is overwritten.
      for (int64_t at = (run - 1) / kFloatLanes * kFloatLanes; at >= 0; at -= kFloatLanes) {
        Complex x[kRadix != 0 ? kRadix : 13];
#pragma GCC unroll 5
        for (int j = 0; j < radix; ++j) {
          const int64_t source = (group + j * groups) * run + at;
          x[j] = {load(pass.from.real + source), load(pass.from.imaginary + source)};
        }
        butterfly(x, radix, pass.roots, step);
#pragma GCC unroll 5
        for (int k = 0; k < radix; ++k) {
          const int64_t root = group * k * pass.done;
          const Complex y = k == 0 ? x[0] : times(x[k], pass.roots.real[root], pass.roots.imaginary[root]);
          const int64_t target = (group * radix + k) * run + at;
          store(y.real, pass.to.real + target);
          store(y.imaginary, pass.to.imaginary + target);
        }
      }
    }
  }
}

}  // namespace

Planes fft(int64_t length, int64_t lines, Planes roots, Planes data, Planes spare) {
  Pass pass{length, lines, roots, data, spare};
  run_passes<4>(pass);
  run_passes<2>(pass);
  run_passes<5>(pass);
  run_passes<3>(pass);
  for (const int radix : {7, 11, 13}) run_passes<0>(pass, radix);
  return pass.from;
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(fft);

bool has_small_factors(int64_t length) {
  for (const int64_t prime : {2, 3, 5, 7, 11, 13}) {
    while (length > 1 && length % prime == 0) length /= prime;
  }
  return length == 1;
}

void write_roots(int64_t length, Planes roots) {
  // Stepping is much quicker than a sine, and in double it loses nothing that a float would show.
  constexpr int64_t kSteps = 256;
  const double angle = -2 * std::numbers::pi / static_cast<double>(length);
  const std::complex<double> step = std::polar(1.0, angle);
  std::complex<double> root;
  for (int64_t k = 0; k < length; ++k) {
    root = k % kSteps == 0 ? std::polar(1.0, angle * static_cast<double>(k)) : root * step;
    // The roots on the axes are exact, so that they leak nothing into the other part.
    const bool is_on_axis = 4 * k == length || 2 * k == length || 4 * k == 3 * length;
    if (is_on_axis) root = {std::round(root.real()), std::round(root.imag())};
    roots.real[k] = static_cast<float>(root.real());
    roots.imaginary[k] = static_cast<float>(root.imag());
  }
}

Planes fft(int64_t length, int64_t lines, Planes roots, Planes data, Planes spare) {
  return HWY_DYNAMIC_DISPATCH(fft)(length, lines, roots, data, spare);
}

}  // namespace lamina::kernels
#endif
