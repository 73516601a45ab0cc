#include "kernels/math/map_elements.h"

#include <cstring>

#include "base/error.h"
#include "kernels/math/convert.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

/// A kernel is a RowKernel or a Chain.
template <class Kernel>
constexpr size_t kInputs = std::tuple_size_v<decltype(Kernel::inputs)>;
template <class Kernel>
using RowFor = std::conditional_t<std::is_same_v<Kernel, Chain>, Chain::Rows, Row>;

constexpr int64_t kBufferBytes = 8192;
/// Shorter rows are joined if that costs no more than filling a buffer once.
constexpr int64_t kLongRow = 256;
/// Shorter rows are always joined: a call for each would cost more than copying.
constexpr int64_t kShortRow = 12;
/// The width of a tile when an operand is stored in another axis order.
constexpr int64_t kCrossWidth = 64;

/// One operand, seen as a plane of rows.
struct Operand {
  std::byte* origin;
  int64_t size;         ///< Of a stored element.
  int64_t kernel_size;  ///< Of an element as the kernel takes it.
  int64_t step;
  int64_t row_step;
  Converter convert = nullptr;  ///< Set if the operand passes through `buffer`.
  /// Which tile the buffer holds. A repeating operand, such as a scale for each channel, is copied only once.
  const std::byte* held = nullptr;
  int64_t held_width = 0;
  int64_t held_height = 0;
  alignas(64) std::byte buffer[kBufferBytes];

  bool is_scalar() const { return step == 0 && row_step == 0; }
  bool is_flat(int64_t length) const { return step == 1 && row_step == length; }

  /// Moves a tile between storage and the buffer, along whichever direction reads storage best.
  void transfer(std::byte* tile, int64_t width, int64_t height, bool to_buffer) {
    const auto line = [&](int64_t stored_at, int64_t stored_step, int64_t at, int64_t buffer_step,
                          int64_t count) {
      if (to_buffer) {
        convert(tile + stored_at * size, stored_step, buffer + at * kernel_size, buffer_step, count);
      } else {
        convert(buffer + at * kernel_size, buffer_step, tile + stored_at * size, stored_step, count);
      }
    };
    if (row_step == step * width) {
      line(0, step, 0, 1, width * height);
    } else if (height > 8 && (width < 8 || (row_step == 1 && step > 1))) {
      for (int64_t x = 0; x < width; ++x) line(x * step, row_step, x, width, height);
    } else {
      for (int64_t y = 0; y < height; ++y) line(y * row_step, step, y * width, 1, width);
    }
  }

  void fill(std::byte* tile, int64_t width, int64_t height) {
    if (tile == held && width == held_width && height <= held_height) return;
    held = tile;
    held_width = width;
    held_height = height;
    if (row_step != 0) return transfer(tile, width, height, true);
    transfer(tile, width, 1, true);
    const int64_t total = width * height * kernel_size;
    for (int64_t done = width * kernel_size; done < total; done *= 2) {
      std::memcpy(buffer + done, buffer, static_cast<size_t>(std::min(done, total - done)));
    }
  }
};

/// Covers the two innermost axes of a walk with tiles that fit the buffers.
template <class Kernel>
class Planes {
 public:
  // The output comes first, so that rows follow its storage.
  static constexpr size_t kOperands = 1 + kInputs<Kernel>;
  using Walk = Rows<kOperands>;

  Planes(const Kernel& kernel, std::span<const View> inputs, const View& output, const Walk& walk)
      : kernel_(kernel), count_(1 + inputs.size()), length_(walk.length()) {
    const bool has_rows = walk.axes().size() > 1;
    rows_ = has_rows ? walk.axes()[1].size : 1;
    const auto view = [&](size_t i) -> const View& { return i == 0 ? output : inputs[i - 1]; };
    const auto dtype = [&](size_t i) { return i == 0 ? kernel.output : kernel.inputs[i - 1]; };
    bool repeats = true;
    for (size_t i = 0; i < count_; ++i) {
      Operand& operand = operands_[i];
      operand.origin = view(i).origin;
      operand.size = size_of(view(i).dtype);
      operand.kernel_size = size_of(dtype(i));
      operand.step = length_ > 1 ? walk.steps()[i] : 1;
      operand.row_step = has_rows ? walk.axes()[1].steps[i] : 0;
      repeats &= operand.is_flat(length_) || operand.row_step == 0;
    }
    joined_ = has_rows && length_ < (repeats ? kLongRow : kShortRow);

    int64_t widest_buffered = 0;
    bool crosses = false;
    for (size_t i = 0; i < count_; ++i) {
      Operand& operand = operands_[i];
      const bool converts = view(i).dtype != dtype(i);
      const bool uniform =
          i > 0 && count_ > 2 && !converts && (joined_ ? operand.is_scalar() : operand.step == 0);
      if (uniform) uniform_ |= std::uint32_t{1} << (i - 1);
      if (uniform || (!converts && (joined_ ? operand.is_flat(length_) : operand.step == 1))) continue;
      operand.convert = i == 0 ? converter(dtype(i), view(i).dtype) : converter(view(i).dtype, dtype(i));
      widest_buffered = std::max(widest_buffered, operand.kernel_size);
      crosses |= operand.row_step == 1 && operand.step > 1;
    }
    width_ = length_;
    height_ = rows_;
    if (widest_buffered == 0) return;
    const int64_t capacity = kBufferBytes / widest_buffered;
    if (!joined_) width_ = std::min(length_, crosses ? std::max(kCrossWidth, capacity / rows_) : capacity);
    height_ = capacity / width_;
  }

  void run(const typename Walk::Offsets& start) {
    for (int64_t y = 0; y < rows_; y += height_) {
      for (int64_t x = 0; x < length_; x += width_) {
        run_tile(start, x, y, std::min(width_, length_ - x), std::min(height_, rows_ - y));
      }
    }
  }

 private:
  void run_tile(const typename Walk::Offsets& start, int64_t x, int64_t y, int64_t width, int64_t height) {
    std::array<std::byte*, kOperands> at{};
    std::array<int64_t, kOperands> row_bytes{};
    for (size_t i = 0; i < count_; ++i) {
      const Operand& operand = operands_[i];
      at[i] = operand.origin + (start[i] + x * operand.step + y * operand.row_step) * operand.size;
      row_bytes[i] = operand.row_step * operand.size;
    }
    std::byte* const stored_output = at[0];
    for (size_t i = 0; i < count_; ++i) {
      Operand& operand = operands_[i];
      if (operand.convert == nullptr) continue;
      if (i > 0) operand.fill(at[i], width, height);
      at[i] = operand.buffer;
      row_bytes[i] = width * operand.kernel_size;
    }
    for (int64_t rows = joined_ ? 1 : height; rows > 0; --rows) {
      RowFor<Kernel> row{{}, uniform_, at[0], joined_ ? width * height : width};
      std::copy(at.begin() + 1, at.end(), row.inputs.begin());
      kernel_(row);
      for (size_t i = 0; i < kOperands; ++i) at[i] += row_bytes[i];
    }
    if (operands_[0].convert != nullptr) operands_[0].transfer(stored_output, width, height, false);
  }

  const Kernel& kernel_;
  size_t count_;
  int64_t length_;
  int64_t rows_;
  int64_t width_;
  int64_t height_;
  bool joined_;  ///< The kernel takes a whole tile as one row.
  std::uint32_t uniform_ = 0;
  std::array<Operand, kOperands> operands_;
};

/// Makes the axis along which a transposed input is contiguous the second, so that tiles use its cache lines.
template <size_t kOperands>
void face_transposed_input(Rows<kOperands>& walk) {
  for (size_t i = 1; i < kOperands; ++i) {
    if (std::abs(walk.steps()[i]) <= 1) continue;
    for (size_t axis = 1; axis < walk.axes().size(); ++axis) {
      if (walk.axes()[axis].steps[i] == 1) return walk.make_second(axis);
    }
  }
}

/// The address of the box, if it is one row-major run of `dtype` in a view of the output's shape.
std::byte* start_of_run(const View& view, DType dtype, DimSpan shape, BoxSpan box) {
  if (view.dtype != dtype || view.shape.size() != box.size()) return nullptr;
  int64_t run = 1;
  for (size_t axis = box.size(); axis-- > 0; run *= box[axis].size()) {
    if (view.shape[axis] != shape[axis] || (box[axis].size() > 1 && view.strides[axis] != run))
      return nullptr;
  }
  return view.origin + view.offset_of(box) * size_of(dtype);
}

/// The commonest case needs no walk, which would cost a small tensor more than its arithmetic.
template <class Kernel>
bool map_one_run(const Kernel& kernel, std::span<const View> inputs, const View& output, BoxSpan box) {
  RowFor<Kernel> row{.output = start_of_run(output, kernel.output, output.shape, box)};
  if (row.output == nullptr) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_scalar =
        inputs.size() > 1 && inputs[i].shape.empty() && inputs[i].dtype == kernel.inputs[i];
    row.inputs[i] =
        is_scalar ? inputs[i].origin : start_of_run(inputs[i], kernel.inputs[i], output.shape, box);
    if (row.inputs[i] == nullptr) return false;
    if (is_scalar) row.uniform |= std::uint32_t{1} << i;
  }
  row.count = volume(box);
  kernel(row);
  return true;
}

template <class Kernel>
void map_box(const Kernel& kernel, std::span<const View> inputs, const View& output, BoxSpan box) {
  LAMINA_ASSERT(inputs.size() <= kInputs<Kernel>);
  if (is_empty(box) || map_one_run(kernel, inputs, output, box)) return;
  std::array<Dims, kInputs<Kernel>> broadcast;
  std::array<DimSpan, Planes<Kernel>::kOperands> strides{output.strides};
  for (size_t i = 0; i < broadcast.size(); ++i) {
    broadcast[i] = broadcast_strides(i < inputs.size() ? inputs[i] : View{}, output.rank());
    strides[1 + i] = broadcast[i];
  }
  typename Planes<Kernel>::Walk walk(box, strides);
  face_transposed_input(walk);
  Planes<Kernel> planes(kernel, inputs, output, walk);
  walk.for_each([&](const auto& start) { planes.run(start); }, 2);
}

}  // namespace

void map_elements(const RowKernel& kernel, std::span<const View> inputs, const View& output, BoxSpan box) {
  map_box(kernel, inputs, output, box);
}

void map_elements(const Chain& chain, std::span<const View> inputs, const View& output, BoxSpan box) {
  map_box(chain, inputs, output, box);
}

}  // namespace lamina::kernels
