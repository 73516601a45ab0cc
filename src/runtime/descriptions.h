#pragma once

// Reads the descriptions of lamina/lamina.h. Whatever is wrong with one is an InputError.

#include <span>
#include <vector>

#include "graph/storage_format.h"
#include "lamina/lamina.h"
#include "lamina/tensor.hpp"

namespace lamina::runtime {

[[noreturn]] void refuse_array(const char* name, int64_t count, bool is_null);

/// An array that the caller gives as an address and a count. `name` is for messages.
template <class T, class Count>
std::span<const T> items_of(const T* items, Count count, const char* name, int64_t most = INT32_MAX) {
  const auto size = static_cast<int64_t>(count);
  if (size < 0 || size > most || (size > 0 && items == nullptr)) refuse_array(name, size, items == nullptr);
  return {items, static_cast<size_t>(size)};
}

inline DimSpan shape_of(const lamina_tensor& tensor) {
  return items_of(tensor.shape, tensor.rank, "a tensor's `shape`", kMaxRank);
}

inline std::span<const lamina_input> inputs_of(const lamina_call& call) {
  return items_of(call.inputs, call.input_count, "a call's `inputs`");
}

/// None if all are wanted whole.
inline std::span<const lamina_output> outputs_of(const lamina_call& call) {
  return items_of(call.outputs, call.outputs != nullptr ? call.output_count : 0, "a call's `outputs`");
}

inline std::span<const lamina_slice> region_of(const lamina_output& output) {
  return items_of(output.region, output.region_rank, "an output's `region`", kMaxRank);
}

inline DimSpan strides_of(const lamina_output& output) {
  return items_of(output.strides, output.stride_count, "an output's `strides`", kMaxRank);
}

inline DimSpan integers_of(const lamina_input& array) {
  return items_of(static_cast<const int64_t*>(array.values), array.count, "an integer array's `values`");
}

/// Whether it has values that are in a key only if they decide a shape.
inline bool offers_values(const lamina_input& input) {
  return input.values != nullptr &&
         (input.kind == LAMINA_TENSOR || input.kind == LAMINA_SCALAR || input.kind == LAMINA_SCALAR_LIST);
}

/// A bit for each of a call's first 64 inputs.
using InputMask = std::uint64_t;
inline InputMask mask_of(size_t input) { return input < 64 ? InputMask{1} << input : 0; }
inline bool has_input(InputMask mask, size_t input) { return (mask & mask_of(input)) != 0; }

/// The tensors of a tensor or a list, and none for any other kind.
inline std::span<const lamina_tensor> tensors_of(const lamina_input& input) {
  const int64_t count = input.kind == LAMINA_TENSOR ? 1 : input.kind == LAMINA_TENSOR_LIST ? input.count : 0;
  return items_of(input.tensors, count, "an input's `tensors`");
}

/// A tensor, scalar, scalar list or integer array as a tensor. The result may refer to `input`.
lamina_tensor as_tensor(const lamina_input& input);

DType dtype_of(std::int32_t code);
StorageFormat format_of(const lamina_format* format, int rank, DType dtype);

/// The strides that store `shape` densely in a format. Throws UnsupportedError for a blocked one.
Dims strides_in(const StorageFormat& format, DimSpan shape);

/// Refers to the elements at `address`. With none, the tensor only describes them.
Tensor tensor_at(const lamina_tensor& tensor, const void* address);

/// An origin may lie outside its storage, so the sum is formed as a number.
inline std::byte* offset_from(const void* base, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(base) +
                                      static_cast<std::uintptr_t>(bytes));
}

/// Valid while `tensor` stays where it is.
lamina_tensor describe(const Tensor& tensor);

}  // namespace lamina::runtime
