#include "kernels/copy.h"

#include <cstring>

#include "base/tensor.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

template <int64_t Size>
void copy_elements(const std::byte* from, std::byte* to, const Rows<2>& rows) {
  const int64_t length = rows.length();
  const int64_t to_step = rows.steps()[0] * Size;
  const int64_t from_step = rows.steps()[1] * Size;
  rows.for_each([&](const Rows<2>::Offsets& at) {
    std::byte* target = to + at[0] * Size;
    const std::byte* source = from + at[1] * Size;
    if (to_step == Size && from_step == Size) {
      std::memcpy(target, source, static_cast<size_t>(length * Size));
    } else {
      for (int64_t i = 0; i < length; ++i) std::memcpy(target + i * to_step, source + i * from_step, Size);
    }
  });
}

}  // namespace

void copy_box(const View& from, const View& to, BoxSpan box) {
  const Rows<2> rows(box, {to.strides, from.strides});
  switch (size_of(to.dtype)) {
    case 1: return copy_elements<1>(from.origin, to.origin, rows);
    case 2: return copy_elements<2>(from.origin, to.origin, rows);
    case 4: return copy_elements<4>(from.origin, to.origin, rows);
    default: return copy_elements<8>(from.origin, to.origin, rows);
  }
}

Tensor contiguous(const Tensor& tensor) {
  if (tensor.is_row_major() && is_aligned(tensor)) return tensor;
  Tensor result(tensor.dtype(), tensor.shape());
  copy_box(view_of(tensor), view_of(result), whole_box(tensor.shape()));
  return result;
}

}  // namespace lamina::kernels
