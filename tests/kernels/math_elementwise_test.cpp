#include <cmath>
#include <limits>

#include "kernels/each_target.h"
#include "kernels/math/map_elements.h"
#include "kernels/math_fixture.h"

namespace lamina::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Every magnitude, densely where functions bend, and the special values.
std::vector<float> arguments() {
  std::vector<float> values = {0, std::nanf(""), kInfinity, 88.7f, 88.8f, 103, 0.49999997f, 0.5f, 1.5f, 2.5f};
  for (double x = 1e-44; x < 3e38; x *= 1.07) values.push_back(static_cast<float>(x));
  for (int i = 1; i < 4000; ++i) values.push_back(static_cast<float>(i) * 0.00317f);
  for (size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return values;
}

/// Compares a float32 kernel with its float64 counterpart, which uses the C library.
void expect_close(const RowKernel& kernel, const RowKernel& exact, double relative, double absolute) {
  const std::vector<float> x = arguments();
  const std::vector<double> wide(x.begin(), x.end());
  std::vector<float> y(x.size());
  std::vector<double> expected(x.size());
  kernel({{x.data()}, 0, y.data(), std::ssize(x)});
  exact({{wide.data()}, 0, expected.data(), std::ssize(x)});
  for (size_t i = 0; i < x.size(); ++i) {
    float alone = 0;
    kernel({{&x[i]}, 0, &alone, 1});
    const bool is_nan = std::isnan(expected[i]);
    ASSERT_TRUE(is_nan ? std::isnan(alone) : alone == y[i]) << "at " << x[i];
    const bool close = is_nan
                           ? std::isnan(y[i])
                           : y[i] == static_cast<float>(expected[i]) ||
                                 std::abs(y[i] - expected[i]) <= absolute + relative * std::abs(expected[i]);
    ASSERT_TRUE(close) << "at " << x[i] << ": " << y[i] << " against " << expected[i];
  }
}

TEST(RowKernels, FunctionsAreAccurateEverywhere) {
  on_each_target([] {
    for (int code = 0; code <= static_cast<int>(Unary::cos); ++code) {
      const auto op = static_cast<Unary>(code);
      if (op == Unary::bitwise_not || op == Unary::logical_not) continue;
      SCOPED_TRACE(code);
      expect_close(unary_kernel(op, DType::float32), unary_kernel(op, DType::float64), 3e-7, 3e-45);
    }
    for (const Unary op : {Unary::expm1, Unary::log1p, Unary::erfc}) {
      SCOPED_TRACE(static_cast<int>(op));
      expect_close(unary_kernel(op, DType::float32), unary_kernel(op, DType::float64), 6e-7, 3e-45);
    }
  });
}

TEST(RowKernels, ActivationsAreAccurateEverywhere) {
  using Kind = Activation::Kind;
  on_each_target([] {
    for (int code = 0; code <= static_cast<int>(Kind::shrink); ++code) {
      SCOPED_TRACE(code);
      const Activation activation{static_cast<Kind>(code), 0.5f, 0.75f};
      const bool exact_near_zero = activation.kind == Kind::tanh || activation.kind == Kind::sigmoid ||
                                   activation.kind == Kind::softplus || activation.kind == Kind::elu;
      expect_close(activation_kernel(activation, DType::float32),
                   activation_kernel(activation, DType::float64), 5e-7, exact_near_zero ? 2e-38 : 1e-7);
    }
  });
}

void expect_broadcast_difference(const Dims& shape, const Dims& other, const std::vector<int>& input_order,
                                 const std::vector<int>& output_order) {
  Array a(shape, input_order);
  Array b(other, {}, 2);
  Array y(shape, output_order, 3);
  for (const Box& box : cut(y.box(), 1, 2)) {
    map_elements(binary_kernel(Binary::sub, DType::float32), {a.view(), b.view()}, y.view(), box);
  }
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t row = i / shape[2] / shape[1] % other[0] * other[1] + i / shape[2] % other[1];
    ASSERT_EQ(y[i], a[i] - b[row * other[2] + i % other[2]]) << "at " << i;
  }
}

TEST(MapElements, BroadcastsInEveryStorageOrder) {
  on_each_target([] {
    for (const Dims& shape : {Dims{2, 3, 5}, Dims{3, 70, 33}, Dims{1, 3, 2100}}) {
      for (int mask = 0; mask < 8; ++mask) {
        Dims other = shape;
        for (int axis = 0; axis < 3; ++axis) other[axis] = (mask >> axis & 1) != 0 ? 1 : shape[axis];
        for (const std::vector<int>& order : all_orders()) {
          expect_broadcast_difference(shape, other, order, order);
          expect_broadcast_difference(shape, other, order, {1, 2, 0});
        }
      }
    }
  });
}

TEST(RowKernels, MasksStopAtTheEndOfTheRow) {
  on_each_target([] {
    const std::vector<float> a = Array({40}).values();
    const std::vector<float> b = Array({40}, {}, 2).values();
    for (int64_t count = 1; count < 40; ++count) {
      std::vector<std::uint8_t> less(40, 7);
      std::vector<float> smaller(40, 7);
      binary_kernel(Binary::less, DType::float32)({{a.data(), b.data()}, 0, less.data(), count});
      where_kernel(DType::float32)({{less.data(), a.data(), b.data()}, 0, smaller.data(), count});
      for (int64_t i = 0; i < 40; ++i) {
        ASSERT_EQ(less[i], i < count ? static_cast<int>(a[i] < b[i]) : 7);
        ASSERT_EQ(smaller[i], i < count ? std::min(a[i], b[i]) : 7);
      }
    }
  });
}

}  // namespace
}  // namespace lamina::kernels
