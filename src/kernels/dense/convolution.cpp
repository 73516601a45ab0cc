#include "kernels/dense/convolution.h"

#include <numeric>
#include <utility>

#include "base/error.h"
#include "kernels/dense/channelwise.h"
#include "kernels/dense/pixel_tile.h"
#include "kernels/dense/strip.h"

namespace lamina::kernels {

bool Convolution::is_depthwise(DimSpan filter_shape) const {
  return form_.groups > 1 && filter_shape[0] == form_.groups && filter_shape[1] == 1;
}

int64_t Convolution::group_outputs(DimSpan filter_shape) const {
  return form_.transposed ? filter_shape[1] : filter_shape[0] / form_.groups;
}

int64_t Convolution::group_inputs(DimSpan filter_shape) const {
  return form_.transposed ? filter_shape[0] / form_.groups : filter_shape[1];
}

bool Convolution::stays_in_lanes(DimSpan filter_shape) const {
  return is_depthwise(filter_shape) ||
         (!form_.transposed && form_.groups > 1 && group_inputs(filter_shape) == kQuad &&
          group_outputs(filter_shape) == kQuad);
}

bool Convolution::has_few_outputs(DimSpan filter_shape) const {
  // The outputs of a transposed filter with groups are not evenly spaced.
  if (form_.transposed && form_.groups > 1) return false;
  return group_outputs(filter_shape) <= 4 && group_inputs(filter_shape) >= 8;
}

int64_t Convolution::tap_period(size_t axis) const {
  return form_.transposed ? form_.strides[axis] / std::gcd(form_.strides[axis], form_.dilations[axis]) : 1;
}

int64_t Convolution::phase_count(DimSpan filter_shape, size_t axis) const {
  return std::min(tap_period(axis), filter_shape[2 + axis]);
}

int64_t Convolution::phase_count(DimSpan filter_shape) const {
  int64_t count = 1;
  for (size_t axis = 0; axis < form_.strides.size(); ++axis) count *= phase_count(filter_shape, axis);
  return count;
}

Convolution::Phase Convolution::phase(DimSpan filter_shape, size_t axis, int64_t first) const {
  return {first, ceil_div(filter_shape[2 + axis] - first, tap_period(axis))};
}

Convolution::Phases Convolution::numbered_phases(DimSpan filter_shape, int64_t number) const {
  Phases phases(form_.strides.size());
  for (size_t axis = phases.size(); axis-- > 0; number /= phase_count(filter_shape, axis)) {
    phases[axis] = phase(filter_shape, axis, number % phase_count(filter_shape, axis));
  }
  return phases;
}

Weights Convolution::weights(const View& filter, const Phases& phases) const {
  const auto stride = [&](size_t axis) { return filter.origin == nullptr ? 0 : filter.strides[axis]; };
  const int64_t split = filter.shape[0] / form_.groups;
  Weights weights{filter.origin,     form_.groups, split,    filter.shape[1],
                  split * stride(0), stride(0),    stride(1)};
  if (is_depthwise(filter.shape)) {
    std::swap(weights.groups, weights.columns);
  } else if (stays_in_lanes(filter.shape)) {
    weights.columns *= std::exchange(weights.groups, 1);
  } else if (form_.transposed) {
    std::swap(weights.columns, weights.channels);
    std::swap(weights.column_stride, weights.channel_stride);
  }
  if (has_few_outputs(filter.shape)) {
    weights = {filter.origin,         weights.groups * weights.columns,
               weights.channels,      1,
               weights.column_stride, weights.channel_stride};
  }
  for (size_t axis = 0; axis < phases.size(); ++axis) {
    int64_t step = tap_period(axis) * stride(2 + axis);
    if (form_.transposed) {
      // Taking the taps backwards walks the input forwards.
      const int64_t last = phases[axis].first * stride(2 + axis) + (phases[axis].taps - 1) * step;
      weights.data += last * int64_t{sizeof(float)};
      step = -step;
    }
    weights.tap_axes.push_back({phases[axis].taps, step});
  }
  return weights;
}

int64_t Convolution::choose_packing(DimSpan filter_shape) {
  uses_packed_ = true;
  int64_t bytes = 0;
  for (int64_t number = 0; number < phase_count(filter_shape); ++number) {
    const Weights sizes = weights({.shape = filter_shape}, numbered_phases(filter_shape, number));
    bytes = checked_add(bytes, PackedWeights::bytes(sizes));
  }
  return bytes;
}

void Convolution::pack(const View& filter, ParallelFor parallel_for) {
  for (int64_t number = 0; number < phase_count(filter.shape); ++number) {
    packed_.emplace_back(weights(filter, numbered_phases(filter.shape, number)), parallel_for);
  }
}

bool Convolution::is_padded(const Operands& operands) const {
  for (size_t axis = 0; axis < form_.strides.size(); ++axis) {
    const int64_t reach = (operands.filter.shape[2 + axis] - 1) * form_.dilations[axis];
    const int64_t stride = form_.strides[axis];
    const int64_t pad = operands.pads[axis];
    const int64_t last_output = operands.y.shape[2 + axis] - 1;
    const int64_t first = form_.transposed ? ceil_div(pad - reach, stride) : -pad;
    const int64_t last =
        form_.transposed ? floor_div(last_output + pad, stride) : last_output * stride - pad + reach;
    if (first < 0 || last >= operands.x.shape[2 + axis]) return true;
  }
  return false;
}

Convolution::Cost Convolution::cost(const Operands& operands, BoxSpan box) const {
  const DimSpan filter_shape = operands.filter.shape;
  // The first phase has the most taps.
  const Weights largest = weights({.shape = filter_shape}, numbered_phases(filter_shape, 0));
  int64_t rows = box[0].size();
  int64_t line = 1;
  double phases = 1;
  double mean_taps = 1;
  for (size_t axis = 0; axis < form_.strides.size(); ++axis) {
    const int64_t period = form_.transposed ? form_.strides[axis] : 1;
    line = ceil_div(box[2 + axis].size(), period);
    rows *= line;
    phases *= static_cast<double>(std::min(box[2 + axis].size(), period));
    mean_taps *= static_cast<double>(filter_shape[2 + axis]) / static_cast<double>(period);
  }
  const int64_t inputs = group_inputs(filter_shape);
  const double flops = 2 * static_cast<double>(volume(box)) * mean_taps * static_cast<double>(inputs);
  if (stays_in_lanes(filter_shape) || has_few_outputs(filter_shape)) {
    const ChannelwiseSize size{.lines = rows / std::max<int64_t>(line, 1),
                               .pixels = line,
                               .taps = largest.taps(),
                               .outputs = box[1].size(),
                               .summed_channels = stays_in_lanes(filter_shape) ? 0 : inputs,
                               .mixed_channels = largest.channels,
                               .packed = uses_packed_};
    return {flops, phases * estimate_cycles(size), scratch_bytes(size)};
  }
  const ProductSize size{.rows = rows,
                         .columns = std::min(largest.columns, box[1].size()),
                         .taps = largest.taps(),
                         .channels = inputs,
                         .padding_channels = is_padded(operands) ? operands.x.shape[1] : 0,
                         .packed = uses_packed_};
  const auto groups = static_cast<double>(ceil_div(box[1].size(), std::max<int64_t>(largest.columns, 1)));
  return {flops, phases * groups * estimate_cycles(size), scratch_bytes(size)};
}

void Convolution::run_phase(const Operands& operands, BoxSpan box, std::byte* scratch) const {
  const View& x = operands.x;
  const DimSpan filter_shape = operands.filter.shape;
  Product product{.columns = box[1],
                  .a = x.data<float>(),
                  .c = operands.y.data<float>(),
                  .residual = operands.residual.data<float>(),
                  .epilogue = operands.epilogue};
  const auto add_axis = [&](size_t axis, int64_t period, int64_t first_input, int64_t input_step) {
    const int64_t residual_stride = operands.residual ? operands.residual.strides[axis] : 0;
    product.axes.push_back({ceil_div(box[axis].size(), period), input_step * x.strides[axis],
                            period * operands.y.strides[axis], period * residual_stride});
    product.a += first_input * x.strides[axis];
    product.c += box[axis].begin * operands.y.strides[axis];
    product.residual += box[axis].begin * residual_stride;
  };
  add_axis(0, 1, box[0].begin, 1);

  Phases phases;
  int64_t number = 0;
  for (size_t axis = 0; axis < form_.strides.size(); ++axis) {
    const int64_t stride = form_.strides[axis];
    const int64_t dilation = form_.dilations[axis];
    const int64_t begin = box[2 + axis].begin;
    Sliding sliding{0, 1, 1, x.shape[2 + axis], x.strides[2 + axis]};
    Phase taps{0, filter_shape[2 + axis]};
    if (form_.transposed) {
      // Input i reaches output i * stride + tap * dilation - pad.
      const int64_t position = begin + operands.pads[axis];
      const int64_t count = phase_count(filter_shape, axis);
      int64_t first = 0;
      while (first < count && (position - first * dilation) % stride != 0) ++first;
      taps = first < count ? phase(filter_shape, axis, first) : Phase{0, 0};
      number = number * count + taps.first;
      sliding.dilation = tap_period(axis) * dilation / stride;
      sliding.first = (position - taps.first * dilation) / stride - (taps.taps - 1) * sliding.dilation;
    } else {
      sliding.first = begin * stride - operands.pads[axis];
      sliding.stride = stride;
      sliding.dilation = dilation;
      sliding.uniform = has_zones(filter_shape, axis);
    }
    add_axis(2 + axis, form_.transposed ? stride : 1, sliding.first, sliding.stride);
    product.sliding.push_back(sliding);
    phases.push_back(taps);
  }
  product.weights = weights(operands.filter, phases);
  product.padded = product.weights.depth() > 0 && is_padded(operands);
  if (uses_packed_) product.packed = packed_[static_cast<size_t>(number)].data();
  if (stays_in_lanes(filter_shape)) return convolve_channelwise(product, 0, scratch);
  if (has_few_outputs(filter_shape))
    return convolve_channelwise(product, group_outputs(filter_shape), scratch);
  multiply(product, scratch);
}

bool Convolution::has_zones(DimSpan filter_shape, size_t axis) const {
  return form_.dilations[axis] >= kTileRows * form_.strides[axis] && !stays_in_lanes(filter_shape) &&
         !has_few_outputs(filter_shape);
}

void Convolution::run_zones(const Operands& operands, Box& box, size_t axis, std::byte* scratch) const {
  while (axis < form_.strides.size() && !has_zones(operands.filter.shape, axis)) ++axis;
  if (axis == form_.strides.size()) return run_phase(operands, box, scratch);
  Interval& zone = box[2 + axis];
  const Interval range = zone;
  for (; zone.begin < range.end; zone.begin = zone.end) {
    zone.end = range.end;
    for (int64_t tap = 0; tap < operands.filter.shape[2 + axis]; ++tap) {
      for (const int64_t border : {int64_t{0}, operands.x.shape[2 + axis]}) {
        const int64_t crossing =
            ceil_div(border + operands.pads[axis] - tap * form_.dilations[axis], form_.strides[axis]);
        if (crossing > zone.begin) zone.end = std::min(zone.end, crossing);
      }
    }
    run_zones(operands, box, axis + 1, scratch);
  }
  zone = range;
}

void Convolution::run(const Operands& operands, BoxSpan box, std::byte* scratch) const {
  for (const View* image : {&operands.x, &operands.y, &operands.residual}) {
    LAMINA_ASSERT(!*image || image->shape[1] <= 1 || image->strides[1] == 1 ||
                  checked_product(image->shape) == 0);
  }
  Box shifted(box);
  if (!form_.transposed) return run_zones(operands, shifted, 0, scratch);
  for (size_t axis = box.size(); axis > 2;) {
    run_phase(operands, shifted, scratch);
    for (axis = box.size(); axis > 2; --axis) {
      Interval& range = shifted[axis - 1];
      if (++range.begin < std::min(range.end, box[axis - 1].begin + form_.strides[axis - 3])) break;
      range.begin = box[axis - 1].begin;
    }
  }
}

}  // namespace lamina::kernels
