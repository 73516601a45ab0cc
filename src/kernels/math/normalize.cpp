#include "kernels/math/normalize.h"

#include <cmath>

#include "kernels/math/lines.h"
#include "kernels/math/map_elements.h"

namespace lamina::kernels {
namespace {

using Bundle = Lines::Bundle;
using Values = Lines::Values;

/// The same arithmetic as the general way, but it takes each exponential only once.
void softmax_line(const FoldKernels& kernels, const float* x, float* y, int64_t length, float largest) {
  double sum = 0;
  for (int64_t begin = 0; begin < length; begin += kFoldBlock) {
    sum += kernels.exponentiate_block(x + begin, y + begin, std::min(kFoldBlock, length - begin), largest);
  }
  kernels.rescale_line(Rescale::linear, y, y, length, 0, static_cast<float>(1 / sum));
}

void normalize_exponentials(Rescale kind, const ReducedBox& source, const View& output) {
  const Lines lines(source.input, source.axes, source.box, output);
  const FoldKernels& kernels = fold_kernels();
  lines.for_each_bundle([&](const Bundle& bundle) {
    Values largest;
    lines.fold(Fold::max, bundle, nullptr, largest);
    if (kind == Rescale::exponential && lines.is_plain(bundle)) {
      return softmax_line(kernels, lines.plain_input(bundle), lines.plain_output(bundle), lines.length(),
                          static_cast<float>(largest[0]));
    }
    Values factors;
    lines.fold(Fold::exp_sum, bundle, &largest, factors);
    for (int64_t i = 0; i < bundle.width; ++i) {
      factors[i] = kind == Rescale::exponential ? 1 / factors[i] : std::log(factors[i]);
    }
    lines.rescale(kind, bundle, largest, factors);
  });
}

/// Whether `view` is absent, or one contiguous line of float32 that serves for all lines.
bool is_one_line(const View& view, const ReducedBox& source) {
  if (!view) return true;
  const Dims strides = broadcast_strides(view, source.input.rank());
  int64_t length = 1;
  for (int axis = source.input.rank() - 1; axis >= 0; --axis) {
    const int64_t size = source.input.shape[axis];
    const bool along = has_axis(source.axes, axis);
    if (size != 1 && strides[axis] != (along ? length : 0)) return false;
    if (along) length *= size;
  }
  return view.dtype == DType::float32;
}

}  // namespace

void softmax(const ReducedBox& source, const View& output) {
  normalize_exponentials(Rescale::exponential, source, output);
}

void log_softmax(const ReducedBox& source, const View& output) {
  normalize_exponentials(Rescale::shift, source, output);
}

void lp_normalize(Reduction norm, const ReducedBox& source, const View& output) {
  static constexpr Values kZeros{};
  const Lines lines(source.input, source.axes, source.box, output);
  lines.for_each_bundle([&](const Bundle& bundle) {
    Values factors;
    lines.fold(norm == Reduction::l1 ? Fold::abs_sum : Fold::square_sum, bundle, nullptr, factors);
    for (int64_t i = 0; i < bundle.width; ++i) {
      if (factors[i] != 0) factors[i] = 1 / (norm == Reduction::l1 ? factors[i] : std::sqrt(factors[i]));
    }
    lines.rescale(Rescale::linear, bundle, kZeros, factors);
  });
}

void standardize(const Standardization& how, const ReducedBox& source, const View& output) {
  const Lines lines(source.input, source.axes, source.box, output, {how.mean, how.inverse_deviation});
  const FoldKernels& kernels = fold_kernels();
  const double share = 1 / static_cast<double>(lines.length());
  const bool one_pass =
      lines.is_plain({.width = 1}) && is_one_line(how.scale, source) && is_one_line(how.bias, source);
  const auto visit = [&](const Bundle& bundle) {
    Values means;
    Values factors;
    if (how.centered) lines.fold(Fold::sum, bundle, nullptr, means);
    for (int64_t i = 0; i < bundle.width; ++i) means[i] = how.centered ? means[i] * share : 0;
    lines.fold(Fold::square_sum, bundle, &means, factors);
    for (int64_t i = 0; i < bundle.width; ++i) factors[i] = 1 / std::sqrt(factors[i] * share + how.epsilon);
    lines.write_summary(0, bundle, DType::float64, means.data());
    lines.write_summary(1, bundle, DType::float64, factors.data());
    if (!one_pass) return lines.rescale(Rescale::linear, bundle, means, factors);
    kernels.normalize_line(lines.plain_input(bundle), lines.plain_output(bundle), lines.length(),
                           static_cast<float>(means[0]), static_cast<float>(factors[0]),
                           how.scale.data<float>(), how.bias ? how.bias.data<float>() : nullptr);
  };
  if (one_pass) return lines.for_each_line(visit);
  lines.for_each_bundle(visit);
  map_elements(binary_kernel(Binary::mul, output.dtype), {output, how.scale}, output, source.box);
  if (how.bias)
    map_elements(binary_kernel(Binary::add, output.dtype), {output, how.bias}, output, source.box);
}

}  // namespace lamina::kernels
