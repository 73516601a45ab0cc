#include "kernels/math/reduce.h"

#include <cmath>
#include <limits>
#include <utility>

#include "kernels/math/lines.h"

namespace lamina::kernels {
namespace {

using std::uint64_t;
using Bundle = Lines::Bundle;
using Values = Lines::Values;

Fold fold_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::max: return Fold::max;
    case Reduction::min: return Fold::min;
    case Reduction::product: return Fold::product;
    case Reduction::l1: return Fold::abs_sum;
    case Reduction::l2:
    case Reduction::sum_square: return Fold::square_sum;
    default: return Fold::sum;
  }
}

bool needs_floats(Reduction reduction) {
  return reduction == Reduction::l2 || reduction == Reduction::log_sum || reduction == Reduction::log_sum_exp;
}

void log_sum_exp(const Lines& lines, const Bundle& bundle, Values& results) {
  Values largest;
  lines.fold(Fold::max, bundle, nullptr, largest);
  lines.fold(Fold::exp_sum, bundle, &largest, results);
  for (int64_t i = 0; i < bundle.width; ++i) {
    results[i] = std::isfinite(largest[i]) ? largest[i] + std::log(results[i]) : largest[i];
  }
}

double log_add_exp(double a, double b) {
  const double larger = combine(Fold::max, a, b);
  return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(a - b))) : larger;
}

double finish(Reduction reduction, double state, int64_t count) {
  switch (reduction) {
    case Reduction::mean: return state / static_cast<double>(count);
    case Reduction::l2: return std::sqrt(state);
    case Reduction::log_sum: return std::log(state);
    default: return state;
  }
}

void reduce_floats(Reduction reduction, const ReducedBox& source, const Lines& lines) {
  const Fold fold = fold_of(reduction);
  const bool exponential = reduction == Reduction::log_sum_exp;
  lines.for_each_bundle([&](const Bundle& bundle) {
    Values results;
    if (exponential) {
      log_sum_exp(lines, bundle, results);
    } else {
      lines.fold(fold, bundle, nullptr, results);
    }
    if (source.seen > 0) {
      Values earlier;
      lines.read_summary(0, bundle, DType::float64, earlier.data());
      for (int64_t i = 0; i < bundle.width; ++i) {
        results[i] =
            exponential ? log_add_exp(earlier[i], results[i]) : combine(fold, earlier[i], results[i]);
      }
    }
    for (int64_t i = 0; source.last && i < bundle.width; ++i) {
      results[i] = finish(reduction, results[i], source.seen + lines.length());
    }
    lines.write_summary(0, bundle, DType::float64, results.data());
  });
}

template <class T>
T integer_identity(Fold fold, DType dtype) {
  if (fold != Fold::max && fold != Fold::min) return fold == Fold::product ? 1 : 0;
  const int64_t unused_bits = dtype == DType::boolean ? 63 : 64 - 8 * size_of(dtype);
  return (fold == Fold::max ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max()) >> unused_bits;
}

/// Sums and products wrap.
template <class T>
T fold_step(Fold fold, T result, T x) {
  if constexpr (std::is_integral_v<T>) {
    const auto partial = static_cast<uint64_t>(result);
    const auto term = static_cast<uint64_t>(x);
    switch (fold) {
      case Fold::max: return std::max(result, x);
      case Fold::min: return std::min(result, x);
      case Fold::product: return static_cast<T>(partial * term);
      case Fold::square_sum: return static_cast<T>(partial + term * term);
      case Fold::abs_sum: return static_cast<T>(x > 0 ? partial + term : partial - term);
      default: return static_cast<T>(partial + term);
    }
  } else {
    return fold == Fold::product ? result * x : result + x;
  }
}

template <class T>
void reduce_integers(Reduction reduction, const ReducedBox& source, const Lines& lines) {
  const Fold fold = fold_of(reduction);
  lines.for_each_line([&](const Bundle& line) {
    T result = integer_identity<T>(fold, source.input.dtype);
    if (source.seen > 0) lines.read_summary(0, line, kDTypeOf<T>, &result);
    lines.for_each_block<T>(line, {0, lines.length()}, [&](const T* x, Interval block) {
      for (int64_t i = 0; i < block.size(); ++i) result = fold_step(fold, result, x[i]);
    });
    if (reduction == Reduction::mean && lines.length() > 0) result /= static_cast<T>(lines.length());
    lines.write_summary(0, line, kDTypeOf<T>, &result);
  });
}

template <class T>
int64_t position_of(Extreme extreme, const Lines& lines, const Bundle& line) {
  int64_t position = -1;
  T best = 0;
  lines.for_each_block<T>(line, {0, lines.length()}, [&](const T* x, Interval block) {
    for (int64_t i = 0; i < block.size(); ++i) {
      const bool loses = extreme.largest ? x[i] < best : x[i] > best;
      if (position >= 0 && loses) continue;
      const bool ties = std::isnan(best) ? std::isnan(x[i]) : x[i] == best;
      if (position >= 0 && (ties ? !extreme.last : std::isnan(best))) continue;
      best = x[i];
      position = block.begin + i;
    }
  });
  return position;
}

template <class T>
void accumulate_lines(Fold fold, bool exclusive, const Lines& lines) {
  lines.for_each_line([&](const Bundle& line) {
    T total = fold == Fold::product ? 1 : 0;
    lines.for_each_block<T>(line, {0, lines.length()}, [&](const T* x, Interval block) {
      T y[kFoldBlock];
      for (int64_t i = 0; i < block.size(); ++i) {
        const T before = std::exchange(total, fold_step(fold, total, x[i]));
        y[i] = exclusive ? before : total;
      }
      lines.write(line, block, kDTypeOf<T>, y);
    });
  });
}

}  // namespace

bool can_reduce_in_parts(Reduction reduction, DType dtype) {
  if (reduction == Reduction::max || reduction == Reduction::min) return true;
  return is_float(dtype) ? dtype == computed_as(dtype)
                         : reduction != Reduction::mean && !needs_floats(reduction);
}

void reduce(Reduction reduction, const ReducedBox& source, const View& output) {
  const Lines lines(source.input, source.axes, source.box, {}, {output});
  if (is_float(source.input.dtype) || needs_floats(reduction)) {
    reduce_floats(reduction, source, lines);
  } else if (computed_as(source.input.dtype) == DType::int64) {
    reduce_integers<int64_t>(reduction, source, lines);
  } else {
    reduce_integers<uint64_t>(reduction, source, lines);
  }
}

void moments(const ReducedBox& source, const View& mean, const View& variance) {
  const Lines lines(source.input, source.axes, source.box, {}, {mean, variance});
  lines.for_each_bundle([&](const Bundle& bundle) {
    Values means;
    Values deviations;  // Sums of squares.
    if (source.seen > 0) {
      lines.read_summary(0, bundle, DType::float64, means.data());
      lines.read_summary(1, bundle, DType::float64, deviations.data());
    } else {
      std::fill_n(means.begin(), bundle.width,
                  lines.length() > 0 ? 0 : std::numeric_limits<double>::quiet_NaN());
      std::fill_n(deviations.begin(), bundle.width, 0);
    }
    // Each block is read twice while it is in the cache, and then merged by Chan's formula.
    for (int64_t begin = 0; begin < lines.length(); begin += kFoldBlock) {
      const Interval block{begin, std::min(begin + kFoldBlock, lines.length())};
      const auto count = static_cast<double>(block.size());
      const auto before = static_cast<double>(source.seen + begin);
      const double share = count / (before + count);
      Values centers;
      Values squares;
      lines.fold(Fold::sum, bundle, block, nullptr, centers);
      for (int64_t i = 0; i < bundle.width; ++i) centers[i] /= count;
      lines.fold(Fold::square_sum, bundle, block, &centers, squares);
      for (int64_t i = 0; i < bundle.width; ++i) {
        const double shift = centers[i] - means[i];
        means[i] += shift * share;
        deviations[i] += squares[i] + before * share * shift * shift;
      }
    }
    for (int64_t i = 0; source.last && i < bundle.width; ++i) {
      deviations[i] /= static_cast<double>(source.seen + lines.length());
    }
    lines.write_summary(0, bundle, DType::float64, means.data());
    lines.write_summary(1, bundle, DType::float64, deviations.data());
  });
}

void find_extreme(Extreme extreme, const ReducedBox& source, const View& positions) {
  const Lines lines(source.input, source.axes, source.box, {}, {positions});
  const DType type = computed_as(source.input.dtype);
  const auto find = type == DType::float32   ? position_of<float>
                    : type == DType::float64 ? position_of<double>
                    : type == DType::int64   ? position_of<int64_t>
                                             : position_of<uint64_t>;
  lines.for_each_bundle([&](const Bundle& bundle) {
    Values found;
    if (!lines.find_extremes(extreme, bundle, found)) {
      for (int64_t i = 0; i < bundle.width; ++i)
        found[i] = static_cast<double>(find(extreme, lines, lines.line_of(bundle, i)));
    }
    lines.write_summary(0, bundle, DType::float64, found.data());
  });
}

void hardmax(const ReducedBox& source, const View& output) {
  static constexpr std::array<bool, kFoldBlock> kZeros{};
  static constexpr bool kOne = true;
  const Lines lines(source.input, source.axes, source.box, output);
  lines.for_each_line([&](const Bundle& line) {
    const int64_t position = position_of<double>({}, lines, line);
    for (int64_t begin = 0; begin < lines.length(); begin += kFoldBlock) {
      lines.write(line, {begin, std::min(begin + kFoldBlock, lines.length())}, DType::boolean, kZeros.data());
    }
    lines.write(line, {position, position + 1}, DType::boolean, &kOne);
  });
}

void accumulate(Reduction reduction, bool exclusive, const ReducedBox& source, const View& output) {
  const Lines lines(source.input, source.axes, source.box, output);
  if (is_float(output.dtype)) {
    accumulate_lines<double>(fold_of(reduction), exclusive, lines);
  } else {
    accumulate_lines<int64_t>(fold_of(reduction), exclusive, lines);
  }
}

}  // namespace lamina::kernels
