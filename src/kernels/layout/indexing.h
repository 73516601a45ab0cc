#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

/// Says which element of `data` goes with each *item*: an element of a gather's result or a scatter's
/// updates.
///
/// An item's position times `index_strides` finds a tuple in `indices`, whose entries are its coordinates
/// along the `addressed` axes of the data. Its position times `data_strides` gives the rest of its address.
/// A coordinate out of range throws InputError.
struct Indexing {
  View data;
  View indices;  ///< int32 or int64.
  Dims data_strides;
  Dims index_strides;
  SmallVector<int> addressed;
  int64_t tuple_stride = 0;
  bool from_end = true;  ///< Whether a negative coordinate counts from the end, or is out of range.
};

/// The data need not be aligned.
void gather(const Indexing& indexing, const View& items, BoxSpan box);

enum class Combine : std::uint8_t { replace, add, multiply, max, min };

/// Items that meet in one element are applied in row-major order.
void scatter(const Indexing& indexing, const View& items, BoxSpan box, Combine combine);

}  // namespace lamina::kernels
