#include "kernels/math/lines.h"

#include <cmath>
#include <limits>

namespace lamina::kernels {
namespace {

/// Fewer lines than this are quicker to gather one by one.
constexpr int64_t kFewestColumns = 3;

/// A stride for each axis of the input; 0 along `axes`.
Dims summary_strides(const View& summary, AxisSet axes, int rank) {
  Dims strides(static_cast<size_t>(rank), 0);
  for (int axis = 0, own = 0; summary && axis < rank; ++axis) {
    if (!has_axis(axes, axis)) strides[axis] = summary.strides[own];
    if (!has_axis(axes, axis) || summary.rank() == rank) ++own;
  }
  return strides;
}

/// The first element of each line.
Box starts_of(BoxSpan box, AxisSet axes) {
  Box starts(box);
  for (size_t axis = 0; axis < box.size(); ++axis) {
    if (has_axis(axes, static_cast<int>(axis))) starts[axis].end = starts[axis].begin + 1;
  }
  return starts;
}

double fold_doubles(Fold fold, const double* x, int64_t count, double center) {
  double result = identity_of(fold);
  for (int64_t i = 0; i < count; ++i) {
    double term = x[i];
    if (fold == Fold::abs_sum) term = std::abs(term);
    if (fold == Fold::square_sum) term = (term - center) * (term - center);
    if (fold == Fold::exp_sum) term = std::exp(term - center);
    result = combine(fold, result, term);
  }
  return result;
}

double rescale_double(Rescale kind, double offset, double factor) {
  if (kind == Rescale::shift) return offset - factor;
  return (kind == Rescale::linear ? offset : std::exp(offset)) * factor;
}

std::array<float, kMaxColumns> narrowed(const Lines::Values* values, int64_t width) {
  std::array<float, kMaxColumns> floats;
  for (int64_t i = 0; i < width; ++i) floats[i] = values != nullptr ? static_cast<float>((*values)[i]) : 0;
  return floats;
}

}  // namespace

double identity_of(Fold fold) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (fold) {
    case Fold::product: return 1;
    case Fold::max: return -kInfinity;
    case Fold::min: return kInfinity;
    default: return 0;
  }
}

double combine(Fold fold, double a, double b) {
  switch (fold) {
    case Fold::product: return a * b;
    case Fold::max: return std::isnan(b) ? b : std::max(a, b);
    case Fold::min: return std::isnan(b) ? b : std::min(a, b);
    default: return a + b;
  }
}

Lines::Lines(const View& input, AxisSet axes, BoxSpan box, const View& output,
             const std::array<View, kSummaries>& summaries)
    : input_(input),
      output_(output),
      summaries_(summaries),
      walk_(starts_of(box, axes), {input.strides, output ? output.strides : input.strides,
                                   summary_strides(summaries[0], axes, input.rank()),
                                   summary_strides(summaries[1], axes, input.rank())}) {
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    const Axis next{box[axis].size(), input.strides[axis], (output ? output : input).strides[axis]};
    if (!has_axis(axes, axis) || next.size == 1) continue;
    length_ *= next.size;
    if (!axes_.empty() && next.input_step == axes_.back().input_step * axes_.back().size &&
        next.output_step == axes_.back().output_step * axes_.back().size) {
      axes_.back().size *= next.size;
    } else {
      axes_.push_back(next);
    }
  }
  if (axes_.empty()) axes_.push_back({1, 1, 1});
  plain_ = input.dtype == DType::float32 && (!output || output.dtype == DType::float32) &&
           axes_.size() == 1 && axes_[0].input_step == 1 && axes_[0].output_step == 1;
}

Lines::Bundle Lines::line_of(Bundle bundle, int64_t column) const {
  for (size_t i = 0; i < bundle.at.size(); ++i) bundle.at[i] += column * walk_.steps()[i];
  return {bundle.at, 1};
}

void Lines::for_each(int64_t width, FunctionRef<void(const Bundle&)> visit) const {
  walk_.for_each([&](const Walk::Offsets& start) {
    for (int64_t first = 0; first < walk_.length(); first += width) {
      visit({line_of({start, 1}, first).at, std::min(width, walk_.length() - first)});
    }
  });
}

void Lines::for_each_line(FunctionRef<void(const Bundle&)> visit) const { for_each(1, visit); }

void Lines::for_each_bundle(FunctionRef<void(const Bundle&)> visit) const {
  const bool side_by_side = input_.dtype == DType::float32 && (!output_ || output_.dtype == DType::float32) &&
                            walk_.steps()[0] == 1 && walk_.steps()[1] == 1 &&
                            walk_.length() >= kFewestColumns;
  for_each(side_by_side ? kMaxColumns : 1, visit);
}

template <class Visit>
void Lines::for_each_run(const Bundle& bundle, Interval range, Visit&& visit) const {
  for (int64_t position = range.begin; position < range.end;) {
    Run run{bundle.at[0], bundle.at[1], position, range.end - position};
    int64_t rest = position;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      int64_t index = rest;
      if (axis + 1 < axes_.size()) {
        index = rest % axes_[axis].size;
        rest /= axes_[axis].size;
      }
      if (axis == 0) run.count = std::min(run.count, axes_[0].size - index);
      run.input += index * axes_[axis].input_step;
      run.output += index * axes_[axis].output_step;
    }
    visit(run);
    position += run.count;
  }
}

const void* Lines::read(const Bundle& line, Interval range, DType dtype, void* buffer) const {
  const void* result = buffer;
  for_each_run(line, range, [&](const Run& run) {
    const std::byte* source = input_.origin + run.input * size_of(input_.dtype);
    if (run.count == range.size() && axes_[0].input_step == 1 && dtype == input_.dtype) {
      result = source;
    } else {
      std::byte* target = static_cast<std::byte*>(buffer) + (run.position - range.begin) * size_of(dtype);
      converter(input_.dtype, dtype)(source, axes_[0].input_step, target, 1, run.count);
    }
  });
  return result;
}

void Lines::write(const Bundle& line, Interval range, DType dtype, const void* values) const {
  const Converter convert = converter(dtype, output_.dtype);
  for_each_run(line, range, [&](const Run& run) {
    convert(static_cast<const std::byte*>(values) + (run.position - range.begin) * size_of(dtype), 1,
            output_.origin + run.output * size_of(output_.dtype), axes_[0].output_step, run.count);
  });
}

void Lines::fold_columns(Fold fold, const Bundle& bundle, Interval range, const Values* centers,
                         Values& results) const {
  const std::array<float, kMaxColumns> float_centers = narrowed(centers, bundle.width);
  ColumnFold state;
  state.fold = fold;
  state.width = bundle.width;
  state.centers = float_centers.data();
  for (int64_t begin = range.begin; begin < range.end; begin += kFoldBlock) {
    state.rows = 0;
    for_each_run(bundle, {begin, std::min(begin + kFoldBlock, range.end)}, [&](const Run& run) {
      kernels_.add_rows(state, input_.data<float>() + run.input, axes_[0].input_step, run.count);
    });
    kernels_.finish_rows(state);
    for (int64_t i = 0; i < bundle.width; ++i) results[i] = combine(fold, results[i], state.partials[i]);
  }
}

void Lines::fold(Fold fold, const Bundle& bundle, Interval range, const Values* centers,
                 Values& results) const {
  std::fill_n(results.begin(), bundle.width, identity_of(fold));
  if (bundle.width > 1) return fold_columns(fold, bundle, range, centers, results);
  const double center = centers != nullptr ? (*centers)[0] : 0;
  double& result = results[0];
  const auto add_floats = [&](const float* x, Interval block) {
    result = combine(fold, result, kernels_.fold_block(fold, x, block.size(), static_cast<float>(center)));
  };
  if (plain_ && range.size() <= kFoldBlock) {
    add_floats(plain_input(bundle) + range.begin, range);
  } else if (computed_as(input_.dtype) == DType::float32) {
    for_each_block<float>(bundle, range, add_floats);
  } else {
    for_each_block<double>(bundle, range, [&](const double* x, Interval block) {
      result = combine(fold, result, fold_doubles(fold, x, block.size(), center));
    });
  }
}

void Lines::rescale(Rescale kind, const Bundle& bundle, const Values& centers, const Values& factors) const {
  const Interval whole{0, length_};
  const auto center = static_cast<float>(centers[0]);
  const auto factor = static_cast<float>(factors[0]);
  if (is_plain(bundle)) {
    kernels_.rescale_line(kind, plain_input(bundle), plain_output(bundle), length_, center, factor);
  } else if (bundle.width > 1) {
    const std::array<float, kMaxColumns> float_centers = narrowed(&centers, bundle.width);
    const std::array<float, kMaxColumns> float_factors = narrowed(&factors, bundle.width);
    for_each_run(bundle, whole, [&](const Run& run) {
      for (int64_t row = 0; row < run.count; ++row) {
        kernels_.rescale_columns(kind, input_.data<float>() + run.input + row * axes_[0].input_step,
                                 output_.data<float>() + run.output + row * axes_[0].output_step,
                                 bundle.width, float_centers.data(), float_factors.data());
      }
    });
  } else if (computed_as(input_.dtype) == DType::float32) {
    for_each_block<float>(bundle, whole, [&](const float* x, Interval block) {
      float y[kFoldBlock];
      kernels_.rescale_line(kind, x, y, block.size(), center, factor);
      write(bundle, block, DType::float32, y);
    });
  } else {
    for_each_block<double>(bundle, whole, [&](const double* x, Interval block) {
      double y[kFoldBlock];
      for (int64_t i = 0; i < block.size(); ++i) y[i] = rescale_double(kind, x[i] - centers[0], factors[0]);
      write(bundle, block, DType::float64, y);
    });
  }
}

bool Lines::find_extremes(Extreme extreme, const Bundle& bundle, Values& positions) const {
  // Columns keep their positions as floats.
  const bool in_columns = bundle.width > 1 && axes_.size() == 1 && length_ <= 1 << 24;
  if (!in_columns && !is_plain(bundle)) return false;
  Values extremes;
  fold(extreme.largest ? Fold::max : Fold::min, bundle, nullptr, extremes);
  const std::array<float, kMaxColumns> targets = narrowed(&extremes, bundle.width);
  const float* x = input_.data<float>() + bundle.at[0];
  if (!in_columns) {
    positions[0] = static_cast<double>(kernels_.find_in_line(x, length_, targets[0], extreme.last));
    return true;
  }
  std::array<float, kMaxColumns> marks{};
  for (int64_t turn = 0; turn < length_; ++turn) {
    const int64_t row = extreme.last ? turn : length_ - 1 - turn;  // The latest mark stays.
    kernels_.mark_columns(x + row * axes_[0].input_step, targets.data(), static_cast<float>(row),
                          marks.data(), bundle.width);
  }
  std::copy_n(marks.begin(), bundle.width, positions.begin());
  return true;
}

void Lines::read_summary(size_t index, const Bundle& bundle, DType dtype, void* values) const {
  const View& summary = summaries_[index];
  converter(summary.dtype, dtype)(summary.origin + bundle.at[2 + index] * size_of(summary.dtype),
                                  walk_.steps()[2 + index], values, 1, bundle.width);
}

void Lines::write_summary(size_t index, const Bundle& bundle, DType dtype, const void* values) const {
  const View& summary = summaries_[index];
  if (!summary) return;
  converter(dtype, summary.dtype)(values, 1, summary.origin + bundle.at[2 + index] * size_of(summary.dtype),
                                  walk_.steps()[2 + index], bundle.width);
}

}  // namespace lamina::kernels
