#pragma once

#include <array>
#include <random>
#include <utility>
#include <vector>

#include "kernels/view.h"

namespace lamina::kernels {

/// Random floats, stored in some axis order.
class Array {
 public:
  /// `order` lists the axes from the innermost in memory; by default it is row-major.
  explicit Array(Dims shape, const std::vector<int>& order = {}, unsigned seed = 1)
      : shape_(std::move(shape)), strides_(row_major_strides(shape_)), data_(checked_product(shape_)) {
    int64_t stride = 1;
    for (const int axis : order) strides_[axis] = std::exchange(stride, stride * shape_[axis]);
    std::mt19937 random(seed);
    for (int64_t i = 0; i < size(); ++i) (*this)[i] = std::uniform_real_distribution<float>(-2, 2)(random);
  }

  int64_t size() const { return std::ssize(data_); }
  View view() { return {reinterpret_cast<std::byte*>(data_.data()), DType::float32, shape_, strides_}; }
  Box box() const { return whole_box(shape_); }

  /// By position in row-major order.
  float& operator[](int64_t position) {
    int64_t offset = 0;
    for (size_t axis = shape_.size(); axis-- > 0; position /= shape_[axis]) {
      offset += position % shape_[axis] * strides_[axis];
    }
    return data_[offset];
  }

  std::vector<float> values() {
    std::vector<float> result;
    for (int64_t i = 0; i < size(); ++i) result.push_back((*this)[i]);
    return result;
  }

 private:
  Dims shape_;
  Dims strides_;
  std::vector<float> data_;
};

/// All the storage orders of three axes.
inline std::vector<std::vector<int>> all_orders() {
  return {{2, 1, 0}, {1, 2, 0}, {0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {2, 0, 1}};
}

/// Two boxes that together are `box`.
inline std::array<Box, 2> cut(const Box& box, int axis, int64_t at) {
  std::array<Box, 2> parts = {box, box};
  parts[0][axis].end = parts[1][axis].begin = at;
  return parts;
}

}  // namespace lamina::kernels
