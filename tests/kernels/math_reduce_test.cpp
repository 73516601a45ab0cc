#include <cmath>

#include "kernels/each_target.h"
#include "kernels/math/normalize.h"
#include "kernels/math/pool.h"
#include "kernels/math_fixture.h"

namespace lamina::kernels {
namespace {

const Dims kShapes[] = {{5, 3, 7}, {2, 37, 29}, {3, 1, 1100}};

Dims summary_shape(Dims shape, AxisSet axes) {
  for (int axis = 0; axis < 3; ++axis) shape[axis] = has_axis(axes, axis) ? 1 : shape[axis];
  return shape;
}

/// The same numbers as float64, for which the kernels use plain loops.
struct Doubles {
  explicit Doubles(Array& array) : shape(array.view().shape), strides(row_major_strides(shape)) {
    for (const float value : array.values()) data.push_back(value);
  }
  View view() { return {reinterpret_cast<std::byte*>(data.data()), DType::float64, shape, strides}; }

  Dims shape;
  Dims strides;
  std::vector<double> data;
};

void expect_close(const std::vector<float>& actual, const std::vector<double>& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_NEAR(actual[i], expected[i], 2e-5 * (1 + std::abs(expected[i]))) << "at " << i;
  }
}

using Kernel = void (*)(const ReducedBox& source, const View& output);

/// The result must match float64, and have the same bits in every storage order, cut into boxes or not.
void check_lines(Kernel kernel, const Dims& shape, AxisSet axes, bool summarizes) {
  const Dims output_shape = summarizes ? summary_shape(shape, axes) : shape;
  Array x(shape);
  Array whole(output_shape);
  Doubles wide_x(x);
  Doubles expected(whole);
  kernel({x.view(), axes, x.box()}, whole.view());
  kernel({wide_x.view(), axes, x.box()}, expected.view());
  expect_close(whole.values(), expected.data);
  const int kept = has_axis(axes, 2) ? (has_axis(axes, 1) ? 0 : 1) : 2;
  for (const std::vector<int>& order : all_orders()) {
    Array stored(shape, order);
    Array y(output_shape, order);
    for (const Box& box : cut(x.box(), kept, 1)) kernel({stored.view(), axes, box}, y.view());
    ASSERT_EQ(y.values(), whole.values());
  }
}

void check_lines(Kernel kernel, bool summarizes) {
  on_each_target([&] {
    for (const Dims& shape : kShapes) {
      for (AxisSet axes = 1; axes < 7; ++axes) check_lines(kernel, shape, axes, summarizes);
    }
  });
}

template <Reduction R>
void reduction(const ReducedBox& source, const View& output) {
  reduce(R, source, output);
}

TEST(Lines, ReductionsDoNotDependOnStorageOrBox) {
  for (const Kernel kernel :
       {reduction<Reduction::mean>, reduction<Reduction::max>, reduction<Reduction::min>,
        reduction<Reduction::l1>, reduction<Reduction::l2>, reduction<Reduction::log_sum_exp>}) {
    check_lines(kernel, true);
  }
}

TEST(Lines, PositionsDoNotDependOnStorageOrBox) {
  check_lines([](const ReducedBox& source, const View& output) { find_extreme({}, source, output); }, true);
  check_lines(
      [](const ReducedBox& source, const View& output) {
        find_extreme({false, true}, source, output);
      },
      true);
}

TEST(Lines, NormalisationsDoNotDependOnStorageOrBox) {
  check_lines(softmax, false);
  check_lines(log_softmax, false);
  check_lines(
      [](const ReducedBox& source, const View& output) {
        Array scale(Dims{source.input.shape[2]});
        standardize({true, 0.01, scale.view(), scale.view()}, source, output);
      },
      false);
}

TEST(Lines, PartsAddUpToTheWhole) {
  Array x({4, 30, 9});
  const std::array<Box, 2> parts = cut(x.box(), 1, 11);
  const Box box = x.box();
  const ReducedBox all{x.view(), 0b110, box};
  const ReducedBox steps[] = {{all.input, all.axes, parts[0], 0, false},
                              {all.input, all.axes, parts[1], 11 * 9, true}};
  Array whole({4, 1, 1});
  Array pieced({4, 1, 1});
  for (const Reduction kind :
       {Reduction::sum, Reduction::mean, Reduction::min, Reduction::l2, Reduction::log_sum_exp}) {
    reduce(kind, all, whole.view());
    for (const ReducedBox& step : steps) reduce(kind, step, pieced.view());
    expect_close(pieced.values(), Doubles(whole).data);
  }

  // The spread between the parts' means counts too.
  for (int64_t i = 0; i < x.size(); ++i) x[i] += i / 9 % 30 < 11 ? 100 : 0;
  Array mean({4, 1, 1});
  moments(all, mean.view(), whole.view());
  for (const ReducedBox& step : steps) moments(step, mean.view(), pieced.view());
  expect_close(pieced.values(), Doubles(whole).data);
  EXPECT_NEAR(whole[0], 100.0 * 100 * 11 * 19 / 30 / 30, 50);
}

TEST(Pool, VectorCodeMatchesScalarCode) {
  on_each_target([] {
    for (const Pooling::Kind kind : {Pooling::Kind::max, Pooling::Kind::average, Pooling::Kind::norm}) {
      for (const int64_t channels : {1, 7, 75}) {
        const Pooling pooling{kind, {{.taps = 3, .stride = 2, .dilation = 2, .pad = 2, .end_pad = 1}}};
        Array x({2, channels, 12}, {1, 2, 0});
        Array y({2, channels, 6}, {1, 2, 0});
        Doubles wide_x(x);
        Doubles expected(y);
        pool(pooling, x.view(), y.view(), {}, y.box());
        pool(pooling, wide_x.view(), expected.view(), {}, y.box());
        expect_close(y.values(), expected.data);
      }
    }
  });
}

}  // namespace
}  // namespace lamina::kernels
