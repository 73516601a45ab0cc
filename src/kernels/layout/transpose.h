#pragma once

#include <cstdint>

namespace lamina::kernels {

/// `to[column * to_stride + row] = from[row * from_stride + column]`
void transpose(const std::uint32_t* from, std::int64_t from_stride, std::uint32_t* to, std::int64_t to_stride,
               std::int64_t rows, std::int64_t columns);

}  // namespace lamina::kernels
