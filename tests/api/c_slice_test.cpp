#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "lamina/lamina.h"

namespace {

using Sizes = std::vector<int64_t>;
using Slicer = std::unique_ptr<lamina_slicer, void (*)(lamina_slicer*)>;

Slicer make(const lamina_operator& op, const lamina_call& call) {
  lamina_slicer* slicer = nullptr;
  EXPECT_EQ(lamina_slicer_create(&op, &call, &slicer), LAMINA_OK) << lamina_error_message();
  return {slicer, lamina_slicer_destroy};
}

/// Each axis as its kind, then operand and axis of its outputs, -1, and the same of its inputs.
std::vector<Sizes> axes_of(const Slicer& slicer, int32_t form) {
  const lamina_split_axis* axes = nullptr;
  size_t count = 0;
  EXPECT_EQ(lamina_slicer_axes(slicer.get(), form, &axes, &count), LAMINA_OK);
  std::vector<Sizes> rows;
  for (size_t index = 0; index < count; ++index) {
    Sizes& row = rows.emplace_back(1, axes[index].kind);
    const auto add = [&](const lamina_operand_axis* items, size_t size) {
      for (size_t item = 0; item < size; ++item)
        row.insert(row.end(), {static_cast<int64_t>(items[item].operand), items[item].axis});
    };
    add(axes[index].outputs, axes[index].output_count);
    row.push_back(-1);
    add(axes[index].inputs, axes[index].input_count);
  }
  return rows;
}

Sizes ends_of(const lamina_input_slice& slice) {
  Sizes ends;
  for (int axis = 0; axis < slice.rank; ++axis)
    ends.insert(ends.end(), {slice.region[axis].begin, slice.region[axis].end});
  return ends;
}

/// A 3x3 convolution from 20 channels to 40, in blocked formats.
Slicer convolution() {
  const lamina_format image{"NC1HWC0"};
  const lamina_format fractal{"FRACTAL_Z"};
  const int64_t x_shape[] = {2, 20, 10, 10};
  const int64_t w_shape[] = {40, 20, 3, 3};
  const lamina_tensor x{LAMINA_FLOAT32, 4, x_shape, nullptr, 0, &image};
  const lamina_tensor w{LAMINA_FLOAT32, 4, w_shape, nullptr, 0, &fractal};
  const lamina_input inputs[] = {{LAMINA_TENSOR, 0, 0, &x}, {LAMINA_TENSOR, 0, 0, &w}, {LAMINA_ABSENT}};
  const int64_t pads[] = {1, 1, 1, 1};
  const lamina_attribute attribute{"pads", LAMINA_ATTRIBUTE_INTS, 4, pads};
  const lamina_output output{.format = &image};
  return make({"Conv", 1, &attribute}, {3, inputs, 1, &output});
}

TEST(CSlice, ListsAxesInBothForms) {
  const Slicer slicer = convolution();
  const Sizes batch{LAMINA_AXIS_ELEMENTWISE, 0, 0, -1, 0, 0};
  const Sizes rows{LAMINA_AXIS_WINDOW, 0, 2, -1, 0, 2};
  const Sizes columns{LAMINA_AXIS_WINDOW, 0, 3, -1, 0, 3};
  EXPECT_EQ(axes_of(slicer, LAMINA_FORM_LOGICAL),
            (std::vector<Sizes>{batch,
                                {LAMINA_AXIS_ELEMENTWISE, 0, 1, -1, 1, 0},
                                rows,
                                columns,
                                {LAMINA_AXIS_REDUCE_SUM, -1, 0, 1, 1, 1}}));
  EXPECT_EQ(axes_of(slicer, LAMINA_FORM_STORED), (std::vector<Sizes>{batch, rows, columns}));
}

TEST(CSlice, GivesSlicesWithTheirPadding) {
  const Slicer slicer = convolution();
  lamina_input_slice slices[3];
  const lamina_slice logical[] = {{1, 2}, {8, 24}, {0, 4}, {7, 10}};
  ASSERT_EQ(lamina_slicer_input_slices(slicer.get(), LAMINA_FORM_LOGICAL, 0, logical, 4, slices, 3),
            LAMINA_OK);
  EXPECT_EQ(ends_of(slices[0]), (Sizes{1, 2, 0, 20, 0, 5, 6, 10}));
  EXPECT_EQ(ends_of(slices[1]), (Sizes{8, 24, 0, 20, 0, 3, 0, 3}));
  EXPECT_EQ(slices[2].rank, 0);
  EXPECT_EQ(Sizes(slices[0].padding_before, slices[0].padding_before + 4), (Sizes{0, 0, 1, 0}));
  EXPECT_EQ(Sizes(slices[0].padding_after, slices[0].padding_after + 4), (Sizes{0, 0, 0, 1}));

  const lamina_slice stored[] = {{1, 2}, {0, 3}, {0, 4}, {7, 10}, {0, 16}};
  ASSERT_EQ(lamina_slicer_input_slices(slicer.get(), LAMINA_FORM_STORED, 0, stored, 5, slices, 3), LAMINA_OK);
  EXPECT_EQ(ends_of(slices[0]), (Sizes{1, 2, 0, 2, 0, 5, 6, 10, 0, 16}));
  EXPECT_EQ(ends_of(slices[1]), (Sizes{0, 18, 0, 3, 0, 16, 0, 16}));
}

TEST(CSlice, RefusesBadSlices) {
  const Slicer slicer = convolution();
  const auto refuses = [&](int32_t form, size_t output, const std::vector<lamina_slice>& region, size_t count,
                           const std::string& words) {
    lamina_input_slice slices[4];
    EXPECT_EQ(
        lamina_slicer_input_slices(slicer.get(), form, output, region.data(), region.size(), slices, count),
        LAMINA_ERROR_INPUT);
    EXPECT_NE(std::string(lamina_error_message()).find(words), std::string::npos) << lamina_error_message();
  };
  const std::vector<lamina_slice> whole{{0, 2}, {0, 40}, {0, 10}, {0, 10}};
  refuses(LAMINA_FORM_LOGICAL, 0, whole, 2, "has 3 inputs");
  refuses(LAMINA_FORM_LOGICAL, 0, whole, 4, "has 3 inputs");
  refuses(LAMINA_FORM_LOGICAL, 1, whole, 3, "no output 1");
  refuses(7, 0, whole, 3, "`form`");
  refuses(LAMINA_FORM_LOGICAL, 0, {{0, 2}}, 3, "needs 4 ranges");
  refuses(LAMINA_FORM_LOGICAL, 0, {{0, 2}, {0, 41}, {0, 10}, {0, 10}}, 3, "0:41");
  refuses(LAMINA_FORM_STORED, 0, {{0, 2}, {0, 3}, {0, 10}, {0, 10}, {0, 8}}, 3, "within a block");
  refuses(LAMINA_FORM_STORED, 0, {{0, 2}, {0, 1}, {0, 10}, {0, 10}, {0, 16}}, 3, "FRACTAL_Z maps no slices");
  lamina_slicer* none = nullptr;
  EXPECT_EQ(lamina_slicer_create(nullptr, nullptr, &none), LAMINA_ERROR_INPUT);
}

TEST(CSlice, TakesListsArraysAndScalars) {
  const int64_t shape[] = {4, 6};
  const lamina_tensor pair[] = {{LAMINA_FLOAT16, 2, shape}, {LAMINA_FLOAT16, 2, shape}};
  const lamina_input list{LAMINA_TENSOR_LIST, 0, 2, pair};
  const int64_t one = 1;
  const lamina_attribute axis{"axis", LAMINA_ATTRIBUTE_INT, 0, &one};
  EXPECT_EQ(axes_of(make({"Concat", 1, &axis}, {1, &list}), LAMINA_FORM_LOGICAL),
            (std::vector<Sizes>{{LAMINA_AXIS_ELEMENTWISE, 0, 0, -1, 0, 0, 1, 0},
                                {LAMINA_AXIS_CONCAT, 0, 1, -1, 0, 1, 1, 1}}));

  const lamina_input reduced[] = {{LAMINA_TENSOR, 0, 0, pair}, {LAMINA_INT_ARRAY, 0, 1, nullptr, &one}};
  EXPECT_EQ(
      axes_of(make({"ReduceMax"}, {2, reduced}), LAMINA_FORM_LOGICAL),
      (std::vector<Sizes>{{LAMINA_AXIS_ELEMENTWISE, 0, 0, -1, 0, 0}, {LAMINA_AXIS_REDUCE_MAX, -1, 0, 1}}));

  const lamina_input scaled[] = {{LAMINA_TENSOR, 0, 0, pair},
                                 {LAMINA_SCALAR, LAMINA_INT64, 0, nullptr, &one}};
  EXPECT_EQ(axes_of(make({"Mul"}, {2, scaled}), LAMINA_FORM_LOGICAL).size(), 2);

  const lamina_operator non_zero{"NonZero"};
  const lamina_call call{1, scaled};
  lamina_slicer* none = nullptr;
  EXPECT_EQ(lamina_slicer_create(&non_zero, &call, &none), LAMINA_ERROR_UNSUPPORTED);
}

}  // namespace
