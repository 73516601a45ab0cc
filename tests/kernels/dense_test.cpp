#include "base/format.h"
#include "kernels/dense/convolution.h"
#include "kernels/dense/matmul.h"
#include "kernels/dense_fixture.h"
#include "kernels/each_target.h"

namespace lamina::kernels::dense_test {
namespace {

double tolerance_for(int64_t depth) { return 2e-6 * static_cast<double>(depth + 4); }

void run_matmul(const MatMul& operands, BoxSpan box) {
  const ProductSize size{.rows = volume(box.first(box.size() - 1)),
                         .columns = box.back().size(),
                         .channels = operands.a.shape.back(),
                         .packed = operands.packed != nullptr};
  with_scratch(scratch_bytes(size), [&](std::byte* scratch) { matmul(operands, box, scratch); });
}

void check_random_matmul(Random& random) {
  const int64_t batch = random.between(1, 3);
  const int64_t rows = random.one_in(12) ? 160 : random.between(1, 14);
  const int64_t depth = rows > 100 ? 9 : random.among({0, 1, 3, 4, 17, 64, 390, 515, 1100});
  const int64_t columns = random.between(1, 150);
  const int64_t matrices = random.one_in(3) ? batch : 1;
  SCOPED_TRACE(text("{} x {} x {} by {} x {} x {}", batch, rows, depth, matrices, depth, columns));
  Array a({batch, rows, depth}, static_cast<int>(random.between(0, 2)), random);
  Array b({matrices, depth, columns}, static_cast<int>(random.between(0, 2)), random);
  const RandomEpilogue finish(columns, random);
  const PackedWeights packed(matmul_weights(b.view()), &in_order);

  const auto expected = [&](const Dims& index, float residual) {
    const int64_t row = index[0] * a.strides[0] + index[1] * a.strides[1];
    const int64_t column = index[0] % matrices * b.strides[0] + index[2] * b.strides[2];
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += double{a.values[row + k * a.strides[2]]} * b.values[column + k * b.strides[1]];
    return finish.apply(sum, index[2], residual);
  };
  const auto run = [&](const Box& box, Array& c, Array& residual) {
    run_matmul({a.view(), b.view(), c.view(), matrices == 1 && random.one_in(2) ? packed.data() : nullptr,
                finish.has_residual ? residual.view() : View{}, finish.epilogue},
               box);
  };
  check_regions(Array({batch, rows, columns}, 2, random), tolerance_for(depth), random, expected, run);
}

TEST(MatMul, AnyBoxHasTheBitsOfTheWholeHoweverTheFactorsLie) {
  on_each_target([] {
    Random random;
    for (int round = 0; round < 200 && !HasFailure(); ++round) check_random_matmul(random);
  });
}

TEST(MatMul, ClampingKeepsNan) {
  on_each_target([] {
    Random random;
    Array a({2, 3}, 1, random);
    Array b({3, 21}, 1, random);
    Array c({2, 21}, 1, random);
    a.at({1, 2}) = kNan;
    run_matmul({a.view(), b.view(), c.view(), nullptr, {}, {.activation = activation_named("Relu")}},
               whole_box(c.shape));
    for (int64_t column = 0; column < 21; ++column) {
      EXPECT_GE(c.at({0, column}), 0);
      EXPECT_TRUE(std::isnan(c.at({1, column})));
    }
  });
}

struct ConvolutionCase {
  explicit ConvolutionCase(Random& random) {
    form.transposed = random.one_in(3);
    const bool depthwise = random.one_in(3);
    const int64_t rank = random.between(1, 3);
    form.groups = depthwise ? random.between(2, 70) : random.among({1, 1, 2, 3});
    inputs = depthwise ? 1 : random.among({1, 2, 3, 8, 19, rank == 3 ? 5 : 70});
    outputs = depthwise ? 1 : random.among({1, 3, 4, 12, 16, 21, inputs > 8 ? 5 : 70});
    if (depthwise && random.one_in(3)) {
      form.groups = form.groups / 4 + 2;
      inputs = outputs = 4;
    }
    x = {random.between(1, 2), form.groups * inputs};
    y = {x[0], form.groups * outputs};
    filter = form.transposed ? Dims{x[1], outputs} : Dims{y[1], inputs};
    for (int64_t axis = 0; axis < rank; ++axis) add_axis(random, rank);
  }

  void add_axis(Random& random, int64_t rank) {
    const bool axis_is_last = std::ssize(pads) == rank - 1;
    const int64_t taps = random.between(1, rank == 1 ? 16 : 6 - rank);
    const int64_t stride = random.among({1, 1, 2, rank == 1 ? 4 : 2});
    const int64_t dilation = random.among({1, 1, 1, 2, 3, rank == 3 ? 2 : 12});
    const int64_t extent = (taps - 1) * dilation + 1;
    const int64_t pad = random.one_in(2) ? 0 : random.between(0, extent);
    const int64_t size = random.between(1, rank == 1   ? 100
                                           : rank == 2 ? 9
                                                       : 3) +
                         (axis_is_last ? random.among({0, 0, 14}) : 0);
    const int64_t spread =
        std::max<int64_t>(1, (size - 1) * stride + extent - 2 * pad + random.between(0, 1));
    form.strides.push_back(stride);
    form.dilations.push_back(dilation);
    pads.push_back(pad);
    filter.push_back(taps);
    x.push_back(form.transposed ? size : spread);
    y.push_back(form.transposed ? spread : size);
  }

  /// By the definition.
  double product(Array& image, Array& weights, const Dims& index) const {
    const int64_t group = index[1] / outputs;
    Box taps = whole_box(filter);
    taps[0] = taps[1] = {0, 1};
    double sum = 0;
    for_each_index(taps, [&](Dims tap) {
      Dims from{index[0], group * inputs};
      for (size_t axis = 2; axis < x.size(); ++axis) {
        const int64_t shift = tap[axis] * form.dilations[axis - 2] - pads[axis - 2];
        const int64_t stride = form.strides[axis - 2];
        if (form.transposed && (index[axis] - shift) % stride != 0) return;
        from.push_back(form.transposed ? (index[axis] - shift) / stride : index[axis] * stride + shift);
        if (from.back() < 0 || from.back() >= x[axis]) return;
      }
      tap[0] = form.transposed ? from[1] : index[1];
      tap[1] = form.transposed ? index[1] % outputs : 0;
      const float* pixel = &image.at(from);
      const float* weight = &weights.at(tap);
      const int64_t step = weights.strides[form.transposed ? 0 : 1];
      for (int64_t channel = 0; channel < inputs; ++channel)
        sum += double{pixel[channel]} * weight[channel * step];
    });
    return sum;
  }

  Convolution::Form form;
  int64_t inputs;
  int64_t outputs;
  Dims x, y, filter, pads;
};

void check_random_convolution(Random& random) {
  const ConvolutionCase sizes(random);
  SCOPED_TRACE(text("{} by {} to {}, transposed {}, groups {}, strides {}, dilations {}, pads {}",
                    list_text(sizes.x), list_text(sizes.filter), list_text(sizes.y), sizes.form.transposed,
                    sizes.form.groups, list_text(sizes.form.strides), list_text(sizes.form.dilations),
                    list_text(sizes.pads)));
  Array x(sizes.x, 1, random);
  Array filter(sizes.filter, static_cast<int>(random.between(0, std::ssize(sizes.filter) - 1)), random);
  const RandomEpilogue finish(sizes.y[1], random);
  const Convolution plain(sizes.form);
  Convolution packed(sizes.form);
  packed.choose_packing(filter.shape);
  packed.pack(filter.view(), &in_order);

  const auto expected = [&](const Dims& index, float residual) {
    return finish.apply(sizes.product(x, filter, index), index[1], residual);
  };
  const auto run = [&](const Box& box, Array& y, Array& residual) {
    const Convolution& kernel = random.one_in(2) ? packed : plain;
    const Convolution::Operands operands{
        x.view(),       filter.view(), y.view(), sizes.pads, finish.has_residual ? residual.view() : View{},
        finish.epilogue};
    with_scratch(kernel.cost(operands, box).scratch_bytes,
                 [&](std::byte* scratch) { kernel.run(operands, box, scratch); });
  };
  check_regions(Array(sizes.y, 1, random), tolerance_for(std::ssize(filter.values) / sizes.y[1]), random,
                expected, run);
}

TEST(Convolution, AnyBoxHasTheBitsOfTheWholePackedOrNot) {
  on_each_target([] {
    Random random;
    for (int round = 0; round < 250 && !HasFailure(); ++round) check_random_convolution(random);
  });
}

}  // namespace
}  // namespace lamina::kernels::dense_test
