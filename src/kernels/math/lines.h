#pragma once

#include "base/function_ref.h"
#include "kernels/math/convert.h"
#include "kernels/math/folds.h"
#include "kernels/math/reduce.h"
#include "kernels/rows.h"

namespace lamina::kernels {

/// A box of a tensor, seen as lines. A line holds the elements along a set of axes, in row-major order, and
/// there is one for each index of the other axes.
///
/// Lines that lie side by side in memory are handled together, as the columns of a bundle. A line's results
/// have the same bits in any bundle, box and storage order.
class Lines {
 public:
  /// A line has one element in a summary. Its shape is the input's, with the line's axes dropped or of
  /// size 1.
  static constexpr size_t kSummaries = 2;

  struct Bundle {
    Rows<2 + kSummaries>::Offsets at;  ///< Of the first line: in the input, the output and the summaries.
    int64_t width;
  };
  /// A number for each line of a bundle.
  using Values = std::array<double, kMaxColumns>;

  /// `output` has the input's shape. It and the summaries may be absent. `box` is over the input, and may be
  /// empty along `axes`.
  Lines(const View& input, AxisSet axes, BoxSpan box, const View& output,
        const std::array<View, kSummaries>& summaries = {});

  int64_t length() const { return length_; }

  void for_each_bundle(FunctionRef<void(const Bundle&)> visit) const;
  /// One line of a bundle.
  Bundle line_of(Bundle bundle, int64_t column) const;
  /// Visits bundles of one line each.
  void for_each_line(FunctionRef<void(const Bundle&)> visit) const;

  /// Folds a range of each line. `centers` may be null, for 0.
  void fold(Fold fold, const Bundle& bundle, Interval range, const Values* centers, Values& results) const;
  void fold(Fold kind, const Bundle& bundle, const Values* centers, Values& results) const {
    fold(kind, bundle, {0, length_}, centers, results);
  }
  /// Writes the bundle's lines in the output.
  void rescale(Rescale kind, const Bundle& bundle, const Values& centers, const Values& factors) const;

  /// Writes the position of each line's extreme element, and returns true, if vector code can find them.
  bool find_extremes(Extreme extreme, const Bundle& bundle, Values& positions) const;

  /// Whether this is one line of float32, contiguous in the input and the output.
  bool is_plain(const Bundle& bundle) const { return plain_ && bundle.width == 1; }
  const float* plain_input(const Bundle& bundle) const { return input_.data<float>() + bundle.at[0]; }
  float* plain_output(const Bundle& bundle) const { return output_.data<float>() + bundle.at[1]; }

  /// Calls `visit(values, block)` for a range of one line, converted, in blocks of `kFoldBlock`.
  template <class T, class Visit>
  void for_each_block(const Bundle& line, Interval range, Visit&& visit) const {
    T buffer[kFoldBlock];
    for (int64_t begin = range.begin; begin < range.end; begin += kFoldBlock) {
      const Interval block{begin, std::min(begin + kFoldBlock, range.end)};
      visit(static_cast<const T*>(read(line, block, kDTypeOf<T>, buffer)), block);
    }
  }
  /// Writes a range of one line of the output.
  void write(const Bundle& line, Interval range, DType dtype, const void* values) const;

  // These move one value for each line of the bundle. Writing to an absent summary does nothing.
  void read_summary(size_t index, const Bundle& bundle, DType dtype, void* values) const;
  void write_summary(size_t index, const Bundle& bundle, DType dtype, const void* values) const;

 private:
  using Walk = Rows<2 + kSummaries>;
  /// One of a line's axes, or several that are stored as one.
  struct Axis {
    int64_t size;
    int64_t input_step;
    int64_t output_step;
  };
  /// Part of a line within its innermost axis, whose first element is number `position`.
  struct Run {
    int64_t input;
    int64_t output;
    int64_t position;
    int64_t count;
  };

  template <class Visit>
  void for_each_run(const Bundle& bundle, Interval range, Visit&& visit) const;
  void for_each(int64_t width, FunctionRef<void(const Bundle&)> visit) const;
  /// Returns the elements where they are, if they suit, and else in `buffer`.
  const void* read(const Bundle& line, Interval range, DType dtype, void* buffer) const;
  void fold_columns(Fold fold, const Bundle& bundle, Interval range, const Values* centers,
                    Values& results) const;

  View input_;
  View output_;
  std::array<View, kSummaries> summaries_;
  Walk walk_;
  SmallVector<Axis, 4> axes_;  ///< The innermost first.
  int64_t length_ = 1;
  bool plain_;
  const FoldKernels& kernels_ = fold_kernels();
};

/// The result of a fold over nothing.
double identity_of(Fold fold);
/// The result of a fold over two ranges, from its results for each.
double combine(Fold fold, double a, double b);

}  // namespace lamina::kernels
