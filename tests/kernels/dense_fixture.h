#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "base/memory.h"
#include "kernels/dense/product.h"
#include "kernels/view.h"

namespace lamina::kernels::dense_test {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class Random {
 public:
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(engine_() % static_cast<uint64_t>(most - least + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  int64_t among(std::initializer_list<int64_t> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }
  float real() { return static_cast<float>(between(-10000, 10000)) / 10000; }

  Box box_in(DimSpan shape) {
    Box box = whole_box(shape);
    for (Interval& range : box) {
      if (one_in(3)) continue;
      range.begin = between(0, range.end - 1);
      range.end = between(range.begin + 1, range.end);
    }
    return box;
  }

 private:
  std::mt19937_64 engine_{1};
};

template <class Visit>
void for_each_index(BoxSpan box, Visit visit) {
  Dims index(box.size());
  for (int64_t left = volume(box), flat = 0; flat < left; ++flat) {
    int64_t rest = flat;
    for (size_t axis = box.size(); axis-- > 0; rest /= box[axis].size()) {
      index[axis] = box[axis].begin + rest % box[axis].size();
    }
    visit(index);
  }
}

/// Random floats, with `unit_axis` innermost and the others in row-major order.
struct Array {
  Array(Dims dims, int unit_axis, Random& random) : shape(std::move(dims)), strides(shape.size(), 1) {
    int64_t count = shape.empty() ? 1 : shape[unit_axis];
    for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
      if (axis == unit_axis) continue;
      strides[axis] = count;
      count *= shape[axis];
    }
    values.resize(static_cast<size_t>(count));
    for (float& value : values) value = random.real();
  }

  View view() { return {reinterpret_cast<std::byte*>(values.data()), DType::float32, shape, strides}; }

  float& at(const Dims& index) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) offset += index[axis] * strides[axis];
    return values[static_cast<size_t>(offset)];
  }

  Dims shape;
  Dims strides;
  std::vector<float> values;
};

/// A random epilogue, and what it should do.
struct RandomEpilogue {
  RandomEpilogue(int64_t columns, Random& random)
      : bias({columns}, 0, random), slope({columns}, 0, random), has_residual(random.one_in(2)) {
    if (random.one_in(3)) epilogue.alpha = 0.75F;
    if (random.one_in(2)) epilogue.bias = bias.values.data();
    switch (random.between(0, 5)) {
      case 0: epilogue.activation = activation_named("Relu"); break;
      case 1: epilogue.activation = activation_named("Clip", -0.5F, 2.0F); break;
      case 2: epilogue.activation = activation_named("Gelu"); break;
      case 3:
        epilogue.slope = slope.values.data();
        epilogue.slope_step = random.between(0, 1);
        break;
      default: break;
    }
  }

  double apply(double product, int64_t column, float residual) const {
    double x = epilogue.alpha * product + (epilogue.bias != nullptr ? epilogue.bias[column] : 0) +
               (has_residual ? residual : 0);
    x = activate(epilogue.activation, x);
    return epilogue.slope != nullptr && x < 0 ? x * epilogue.slope[column * epilogue.slope_step] : x;
  }

  Array bias;
  Array slope;
  bool has_residual;
  Epilogue epilogue;
};

inline void in_order(int64_t count, FunctionRef<void(int64_t)> task) {
  for (int64_t index = 0; index < count; ++index) task(index);
}

/// Gives `use` scratch full of NaN, and checks that it stays inside.
template <class Use>
void with_scratch(int64_t bytes, Use use) {
  constexpr int64_t kGuard = 4096;
  const std::shared_ptr<std::byte> scratch = allocate(bytes + kGuard);
  std::fill_n(scratch.get(), bytes + kGuard, std::byte{0xff});
  use(scratch.get());
  EXPECT_EQ(std::count(scratch.get() + bytes, scratch.get() + bytes + kGuard, std::byte{0xff}), kGuard);
}

/// Checks `run(box, output, residual)`: the whole result against `expected`, and random boxes, in place over
/// the residual, against the bits of the whole.
template <class Expected, class Run>
void check_regions(const Array& residual, double tolerance, Random& random, Expected expected, Run run) {
  Array addend = residual;
  Array whole = residual;
  std::fill(whole.values.begin(), whole.values.end(), kNan);
  run(whole_box(whole.shape), whole, addend);
  int64_t wrong = 0;
  for_each_index(whole_box(whole.shape), [&](const Dims& index) {
    wrong += std::abs(whole.at(index) - expected(index, addend.at(index))) <= tolerance ? 0 : 1;
  });
  ASSERT_EQ(wrong, 0);

  for (int round = 0; round < 3; ++round) {
    const Box box = random.box_in(whole.shape);
    Array part = residual;
    Array wanted = residual;
    run(box, part, part);
    for_each_index(box, [&](const Dims& index) { wanted.at(index) = whole.at(index); });
    ASSERT_TRUE(part.values == wanted.values);
  }
}

}  // namespace lamina::kernels::dense_test
