#include "kernels/signal/fourier.h"

#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>

#include "kernels/dense/scratch_arrays.h"
#include "kernels/rows.h"
#include "kernels/signal/fft.h"

namespace lamina::kernels {
namespace {

constexpr int64_t kMostLines = 16;
/// Up to this length, forward transforms are summed directly, in float64. In float32 the weak bins of a
/// short, flat line often cancel to exactly zero, and vocoders divide one part of a bin by the other to get
/// its phase.
constexpr int64_t kLongestDirect = 32;
/// Fewer lines go together where they would have more elements than this, which fill 512 KiB with their
/// spare.
constexpr int64_t kCachedElements = 1 << 15;

/// The sizes of the work, and where its arrays lie in scratch.
struct Arrangement {
  /// The starts of two planes.
  using Place = std::array<int64_t, 2>;

  Arrangement(int64_t length, int64_t line_count)
      : padded(has_small_factors(length)
                   ? length
                   : static_cast<int64_t>(std::bit_ceil(static_cast<size_t>(2 * length)))),
        lines(std::clamp<int64_t>(std::min(line_count, kCachedElements / std::max<int64_t>(padded, 1)), 1,
                                  kMostLines)),
        roots(add(padded)),
        data(add(padded * lines)),
        spare(add(padded * lines)),
        chirp(add(padded == length ? 0 : length)),
        filter(add(padded == length ? 0 : padded)) {}

  Place add(int64_t count) {
    return {arrays.add<float>(count + kFftOverrun), arrays.add<float>(count + kFftOverrun)};
  }

  ScratchArrays arrays;
  int64_t padded;  ///< The length of the FFTs.
  int64_t lines;   ///< How many are transformed together.
  Place roots, data, spare, chirp, filter;
};

Planes swapped(Planes planes) { return {planes.imaginary, planes.real}; }

/// Forward transforms of any length. One with a large prime factor becomes a convolution with a chirp, which
/// longer FFTs compute (Bluestein's algorithm).
class Transformer {
 public:
  Transformer(int64_t length, const Arrangement& places, std::byte* scratch)
      : length_(length),
        padded_(places.padded),
        roots_(planes_at(scratch, places.roots)),
        data_(planes_at(scratch, places.data)),
        spare_(planes_at(scratch, places.spare)),
        chirp_(planes_at(scratch, places.chirp)),
        filter_(planes_at(scratch, places.filter)) {
    std::memset(scratch, 0, places.arrays.bytes);  // Idle lanes would be slow on subnormal leftovers.
    write_roots(padded_, roots_);
    if (padded_ != length_) prepare_chirp();
  }

  /// Where `transform` expects its lines, interleaved.
  Planes data() const { return data_; }

  Planes transform(int64_t lines) const {
    if (padded_ == length_) return fft(length_, lines, roots_, data_, spare_);
    multiply(data_, chirp_, length_, lines);
    for (float* plane : {data_.real, data_.imaginary})
      std::fill(plane + length_ * lines, plane + padded_ * lines, 0.0f);
    const Planes spectrum = fft(padded_, lines, roots_, data_, spare_);
    multiply(spectrum, filter_, padded_, lines);
    const Planes other = spectrum.real == data_.real ? spare_ : data_;
    const Planes result = swapped(fft(padded_, lines, roots_, swapped(spectrum), swapped(other)));
    multiply(result, chirp_, length_, lines);
    return result;
  }

 private:
  static Planes planes_at(std::byte* scratch, Arrangement::Place place) {
    return {reinterpret_cast<float*>(scratch + place[0]), reinterpret_cast<float*>(scratch + place[1])};
  }

  static void multiply(Planes data, Planes factors, int64_t length, int64_t lines) {
    for (int64_t k = 0; k < length; ++k) {
      const float c = factors.real[k];
      const float s = factors.imaginary[k];
      for (int64_t at = k * lines; at < (k + 1) * lines; ++at) {
        const float real = data.real[at];
        data.real[at] = real * c - data.imaginary[at] * s;
        data.imaginary[at] = real * s + data.imaginary[at] * c;
      }
    }
  }

  void prepare_chirp() const {
    const float scale = 1 / static_cast<float>(padded_);
    for (int64_t k = 0, square = 0; k < length_; square = (square + 2 * k + 1) % (2 * length_), ++k) {
      const double angle = -std::numbers::pi * static_cast<double>(square) / static_cast<double>(length_);
      chirp_.real[k] = static_cast<float>(std::cos(angle));
      chirp_.imaginary[k] = static_cast<float>(std::sin(angle));
      for (const int64_t at : {k, (padded_ - k) % padded_}) {
        data_.real[at] = chirp_.real[k] * scale;
        data_.imaginary[at] = -chirp_.imaginary[k] * scale;
      }
    }
    const Planes spectrum = fft(padded_, 1, roots_, data_, spare_);
    std::copy_n(spectrum.real, padded_, filter_.real);
    std::copy_n(spectrum.imaginary, padded_, filter_.imaginary);
  }

  int64_t length_;
  int64_t padded_;
  Planes roots_, data_, spare_, chirp_, filter_;
};

/// The offsets of some lines, in the output and in the input.
using Lines = std::span<const Rows<2>::Offsets>;

/// In a real signal's spectrum, the bins that are their own mirror images have no imaginary part.
void clear_real_bins(int64_t length, int64_t lines, float* imaginary) {
  std::fill_n(imaginary, lines, 0.0f);
  if (length % 2 == 0) std::fill_n(imaginary + length / 2 * lines, lines, 0.0f);
}

void gather(const Fourier& fourier, Lines lines, int part, float* plane) {
  const View& input = fourier.input;
  const int64_t count = std::ssize(lines);
  const int64_t wanted = fourier.mirrored ? fourier.length / 2 + 1 : fourier.length;
  const int64_t given = part < input.shape.back() ? std::min(input.shape[fourier.axis], wanted) : 0;
  for (int64_t k = 0; k < given; ++k) {
    const float factor = fourier.window ? fourier.window.data<float>()[k * fourier.window.strides[0]] : 1;
    const int64_t offset = k * input.strides[fourier.axis] + part * input.strides.back();
    for (int64_t j = 0; j < count; ++j)
      plane[k * count + j] = input.data<float>()[lines[j][1] + offset] * factor;
  }
  std::fill(plane + given * count, plane + wanted * count, 0.0f);
  if (!fourier.mirrored) return;
  const float sign = part == 0 ? 1 : -1;
  for (int64_t k = wanted; k < fourier.length; ++k) {
    for (int64_t j = 0; j < count; ++j) plane[k * count + j] = sign * plane[(fourier.length - k) * count + j];
  }
  if (part == 1) clear_real_bins(fourier.length, count, plane);
}

void scatter(const Fourier& fourier, Lines lines, int part, const float* plane) {
  const View& output = fourier.output;
  if (part >= output.shape.back()) return;
  const int64_t count = std::ssize(lines);
  const float scale = fourier.inverse ? 1 / static_cast<float>(fourier.length) : 1;
  for (int64_t k = 0; k < output.shape[fourier.axis]; ++k) {
    const int64_t offset = k * output.strides[fourier.axis] + part * output.strides.back();
    for (int64_t j = 0; j < count; ++j)
      output.data<float>()[lines[j][0] + offset] = plane[k * count + j] * scale;
  }
}

using Complex = std::complex<double>;

Complex element(const Fourier& fourier, const float* line, int64_t k) {
  const View& input = fourier.input;
  if (k >= input.shape[fourier.axis]) return 0;
  const float* real = line + k * input.strides[fourier.axis];
  const bool is_real = input.shape.back() == 1;
  const double factor = fourier.window ? fourier.window.data<float>()[k * fourier.window.strides[0]] : 1;
  return Complex(*real, is_real ? 0 : real[input.strides.back()]) * factor;
}

void sum_directly(const Fourier& fourier, const Rows<2>& lines) {
  const View& output = fourier.output;
  const int64_t length = fourier.length;
  const double turn = -2 * std::numbers::pi / static_cast<double>(length);
  std::array<Complex, kLongestDirect> roots;
  std::array<Complex, kLongestDirect> x;
  for (int64_t k = 0; k < length; ++k) roots[k] = std::polar(1.0, turn * static_cast<double>(k));
  const auto transform = [&](const Rows<2>::Offsets& at) {
    for (int64_t k = 0; k < length; ++k) x[k] = element(fourier, fourier.input.data<float>() + at[1], k);
    for (int64_t bin = 0; bin < output.shape[fourier.axis]; ++bin) {
      double real = 0;
      double imaginary = 0;
      for (int64_t k = 0, root = 0; k < length; ++k, root += bin - (root + bin >= length ? length : 0)) {
        real += x[k].real() * roots[root].real() - x[k].imag() * roots[root].imag();
        imaginary += x[k].real() * roots[root].imag() + x[k].imag() * roots[root].real();
      }
      float* result = output.data<float>() + at[0] + bin * output.strides[fourier.axis];
      *result = static_cast<float>(real);
      result[output.strides.back()] = static_cast<float>(imaginary);
    }
  };
  lines.for_each(transform, 0);
}

}  // namespace

int64_t fourier_scratch_bytes(int64_t length, int64_t lines) {
  return Arrangement(length, lines).arrays.bytes;
}

void fourier_transform(const Fourier& fourier, BoxSpan box, std::byte* scratch) {
  Box starts(box);
  starts[fourier.axis] = starts.back() = {0, 1};
  const Rows<2> all_lines(starts, {fourier.output.strides, fourier.input.strides});
  if (!fourier.inverse && fourier.length <= kLongestDirect) return sum_directly(fourier, all_lines);
  const Arrangement places(fourier.length, volume(starts));
  const Transformer transformer(fourier.length, places, scratch);
  // With the real and imaginary parts swapped before and after, the forward transform is the inverse.
  const auto oriented = [&](Planes planes) { return fourier.inverse ? swapped(planes) : planes; };

  std::array<Rows<2>::Offsets, kMostLines> pending;
  int64_t count = 0;
  const auto flush = [&] {
    const Lines lines(pending.data(), static_cast<size_t>(count));
    const Planes data = oriented(transformer.data());
    gather(fourier, lines, 0, data.real);
    gather(fourier, lines, 1, data.imaginary);
    const Planes result = oriented(transformer.transform(count));
    // A rounding error there would decide between the phases pi and -pi.
    if (fourier.input.shape.back() == 1) clear_real_bins(fourier.length, count, result.imaginary);
    scatter(fourier, lines, 0, result.real);
    scatter(fourier, lines, 1, result.imaginary);
    count = 0;
  };
  const auto add_line = [&](const Rows<2>::Offsets& at) {
    pending[count++] = at;
    if (count == places.lines) flush();
  };
  all_lines.for_each(add_line, 0);
  if (count > 0) flush();
}

}  // namespace lamina::kernels
