#include "kernels/layout/indexing.h"

#include "base/error.h"
#include "kernels/layout/element_size.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

/// Turns tuples of indices into offsets in the data.
class Locator {
 public:
  explicit Locator(const Indexing& indexing)
      : indices_(indexing.indices), tuple_stride_(indexing.tuple_stride), count_(indexing.addressed.size()) {
    for (size_t i = 0; i < count_; ++i) {
      const int axis = indexing.addressed[i];
      const int64_t size = indexing.data.shape[axis];
      axes_[i] = {axis, size, indexing.data.strides[axis], indexing.from_end ? size : 0};
    }
  }

  int64_t operator()(int64_t tuple) const {
    int64_t offset = 0;
    for (size_t i = 0; i < count_; ++i, tuple += tuple_stride_) {
      const int64_t index = indices_.dtype == DType::int64 ? indices_.data<int64_t>()[tuple]
                                                           : indices_.data<std::int32_t>()[tuple];
      const Axis& axis = axes_[i];
      const int64_t position = index < 0 ? index + axis.wrap : index;
      if (position < 0 || position >= axis.size) refuse(index, axis);
      offset += position * axis.stride;
    }
    return offset;
  }

 private:
  struct Axis {
    int number;
    int64_t size;
    int64_t stride;
    int64_t wrap;  ///< What is added to a negative index.
  };

  [[noreturn, gnu::noinline]] static void refuse(int64_t index, const Axis& axis) {
    fail<InputError>("index {} is out of range for axis {}, which has size {}", index, axis.number,
                     axis.size);
  }

  View indices_;
  int64_t tuple_stride_;
  size_t count_;
  std::array<Axis, kMaxRank> axes_;
};

template <class T>
T combined(T old, T update, Combine combine) {
  if constexpr (kIsHalf<T>) {
    return T(combined(static_cast<float>(old), static_cast<float>(update), combine));
  } else {
    // Unsigned arithmetic wraps where signed would be undefined.
    using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    const bool is_nan = update != update;  // NOLINT(misc-redundant-expression)
    const Wide sum = static_cast<Wide>(old) + static_cast<Wide>(update);
    const Wide product = static_cast<Wide>(old) * static_cast<Wide>(update);
    switch (combine) {
      case Combine::add: return static_cast<T>(sum);
      case Combine::multiply: return static_cast<T>(product);
      case Combine::max: return is_nan || update > old ? update : old;
      default: return is_nan || update < old ? update : old;
    }
  }
}

using ApplyRow = void (*)(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
                          int64_t length, Combine combine);

template <class T>
void apply_row(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t length,
               Combine combine) {
  const T* updates = reinterpret_cast<const T*>(from);
  T* targets = reinterpret_cast<T*>(to);
  for (int64_t i = 0; i < length; ++i) {
    T& target = targets[i * to_step];
    target = combine == Combine::replace ? updates[i * from_step]
                                         : combined(target, updates[i * from_step], combine);
  }
}

}  // namespace

void gather(const Indexing& indexing, const View& items, BoxSpan box) {
  const Locator locate(indexing);
  const Rows<3> rows(box, {items.strides, indexing.data_strides, indexing.index_strides});
  const Rows<3>::Offsets steps = rows.steps();
  const int64_t length = rows.length();
  visit_size(items.dtype, [&]<class T>(T) {
    constexpr int64_t kSize = sizeof(T);
    rows.for_each([&](const Rows<3>::Offsets& at) {
      std::byte* to = items.origin + at[0] * kSize;
      const std::byte* from = indexing.data.origin + at[1] * kSize;
      if (steps[2] == 0) return copy_row<T>(from + locate(at[2]) * kSize, steps[1], to, steps[0], length);
      for (int64_t i = 0; i < length; ++i) {
        std::memcpy(to + i * steps[0] * kSize, from + (i * steps[1] + locate(at[2] + i * steps[2])) * kSize,
                    kSize);
      }
    });
  });
}

void scatter(const Indexing& indexing, const View& items, BoxSpan box, Combine combine) {
  const Locator locate(indexing);
  const Dims order = row_major_strides(items.shape);
  const Rows<4> rows(box, {order, items.strides, indexing.data_strides, indexing.index_strides});
  const Rows<4>::Offsets steps = rows.steps();
  const ApplyRow apply = visit_dtype(items.dtype, []<class T>(T) -> ApplyRow { return apply_row<T>; });
  const int64_t size = size_of(items.dtype);
  const int64_t per_tuple = steps[3] == 0 ? rows.length() : 1;
  rows.for_each([&](const Rows<4>::Offsets& at) {
    for (int64_t i = 0; i < rows.length(); i += per_tuple) {
      const int64_t target = at[2] + i * steps[2] + locate(at[3] + i * steps[3]);
      apply(items.origin + (at[1] + i * steps[1]) * size, steps[1], indexing.data.origin + target * size,
            steps[2], per_tuple, combine);
    }
  });
}

}  // namespace lamina::kernels
