#include "kernels/dense/winograd.h"

#include "dense_fixture.h"
#include "each_target.h"

namespace lamina::kernels::dense_test {
namespace {

/// A random convolution, and its result by the definition.
struct Problem {
  Problem(const Winograd::Form& form, const Dims& output, Random& random)
      : kernel(form),
        pads{random.between(-1, 4), random.between(-1, 4)},
        x({output[0], form.inputs, input_size(output, 0, random), input_size(output, 1, random)}, 1, random),
        filter({form.outputs, form.inputs, 3, 3}, random.one_in(3) ? 1 : 3, random),
        residual(output, 1, random),
        expected(residual),
        after(form.outputs, random) {
    kernel.pack(filter.view(), &in_order);
    for_each_index(whole_box(output), [&](const Dims& at) {
      expected.at(at) = static_cast<float>(after.apply(product(at), at[1], residual.at(at)));
    });
  }

  int64_t input_size(const Dims& output, int axis, Random& random) const {
    const int64_t reach = 2 * kernel.form().dilations[axis];
    return std::max<int64_t>(output[2 + axis] + reach - pads[axis] - random.between(0, 3), 0);
  }

  /// The part of the input that a box reads.
  Box needed(const Box& box) const {
    Box input{box[0], {0, x.shape[1]}};
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t reach = 2 * kernel.form().dilations[axis];
      input.push_back(intersect({0, x.shape[2 + axis]},
                                {box[2 + axis].begin - pads[axis], box[2 + axis].end - pads[axis] + reach}));
    }
    return input;
  }

  double product(const Dims& at) {
    double sum = 0;
    for (int64_t tap = 0; tap < 9; ++tap) {
      const int64_t row = at[2] - pads[0] + tap / 3 * kernel.form().dilations[0];
      const int64_t column = at[3] - pads[1] + tap % 3 * kernel.form().dilations[1];
      if (row < 0 || row >= x.shape[2] || column < 0 || column >= x.shape[3]) continue;
      const float* const pixel = &x.at({at[0], 0, row, column});
      const float* const weights = &filter.at({at[1], 0, tap / 3, tap % 3});
      for (int64_t c = 0; c < x.shape[1]; ++c) sum += double{pixel[c]} * weights[c * filter.strides[1]];
    }
    return sum;
  }

  /// Computes a box in place over the residual, with NaN in all input that it does not need.
  Array run(const Box& box) {
    Array input = x;
    std::fill(input.values.begin(), input.values.end(), kNan);
    for_each_index(needed(box), [&](const Dims& at) { input.at(at) = x.at(at); });
    Array y = residual;
    with_scratch(kernel.cost(box).scratch_bytes, [&](std::byte* scratch) {
      kernel.run({input.view(), {}, y.view(), pads, after.has_residual ? y.view() : View{}, after.epilogue},
                 box, scratch);
    });
    return y;
  }

  void check(const Box& box, double tolerance) {
    Array y = run(box);
    int64_t wrong = 0;
    for_each_index(box, [&](const Dims& at) {
      wrong += std::abs(y.at(at) - expected.at(at)) <= tolerance ? 0 : 1;
      y.at(at) = residual.at(at);
    });
    EXPECT_EQ(wrong, 0);
    EXPECT_TRUE(y.values == residual.values) << "it wrote outside the box";
  }

  Winograd kernel;
  Dims pads;
  Array x;
  Array filter;
  Array residual;
  Array expected;
  RandomEpilogue after;
};

TEST(Winograd, AnyBoxMatchesTheDefinition) {
  on_each_target([] {
    Random random;
    for (int round = 0; round < 80; ++round) {
      SCOPED_TRACE(round);
      const Winograd::Form form{round % 2 == 0 ? 2 : 4,
                                random.among({1, 7, 16, 21, 42}),
                                random.among({1, 12, 16, 37, 64, 115}),
                                {random.among({1, 1, 2, 3}), random.among({1, 1, 2, 5})}};
      const Dims shape{random.between(1, 3), form.outputs, random.between(1, 14), random.between(1, 19)};
      Problem problem(form, shape, random);
      problem.check(whole_box(shape), 1e-4);
      for (int part = 0; part < 3; ++part) problem.check(random.box_in(shape), 1e-4);
    }
  });
}

TEST(Winograd, RoundsLittleOverManyChannels) {
  on_each_target([] {
    Random random;
    const Dims shape{1, 16, 12, 12};
    // The largest results are near 80.
    Problem({4, 512, 16, {1, 1}}, shape, random).check(whole_box(shape), 8e-4);
  });
}

TEST(Winograd, NanSurvivesTheActivation) {
  on_each_target([] {
    Random random;
    const Dims shape{1, 16, 8, 8};
    Problem problem({4, 16, 16, {1, 1}}, shape, random);
    problem.after.epilogue.activation = activation_named("Relu");
    std::fill(problem.x.values.begin(), problem.x.values.end(), kNan);
    EXPECT_TRUE(std::isnan(problem.run(whole_box(shape)).at({0, 3, 4, 4})));
  });
}

TEST(Winograd, IsChosenWhereItWins) {
  const auto side = [](int64_t channels, int64_t size, int64_t stride = 1, int64_t dilation = 1) {
    const auto form = Winograd::choose({false, 1, {stride, stride}, {dilation, dilation}},
                                       Dims{channels, channels, 3, 3}, Dims{1, channels, size, size});
    return form ? form->side : 0;
  };
  EXPECT_EQ(side(64, 56), 4);
  EXPECT_EQ(side(64, 56, 1, 2), 4);
  EXPECT_EQ(side(512, 64), 4);
  EXPECT_EQ(side(512, 2), 0);
  EXPECT_EQ(side(3, 224), 0);
  EXPECT_EQ(side(64, 56, 2), 0);
  EXPECT_EQ(side(64, 16, 1, 24), 0);
}

}  // namespace
}  // namespace lamina::kernels::dense_test
