#include "graph/storage_format.h"

#include <gtest/gtest.h>

#include <vector>

namespace lamina {
namespace {

using Sizes = std::vector<int64_t>;

Sizes stored(std::string_view name, const Sizes& shape, int64_t block = 0, int64_t groups = 1) {
  const Dims dims =
      StorageFormat::named(name, static_cast<int>(shape.size()), block, groups).stored_shape(shape);
  return {dims.begin(), dims.end()};
}

TEST(StorageFormat, Shapes) {
  EXPECT_EQ(stored("ND", {}), Sizes{});
  EXPECT_EQ(stored("HWCN", {2, 3, 4, 5}), (Sizes{4, 5, 3, 2}));
  EXPECT_EQ(stored("NC1HWC0", {2, 17, 4, 5}), (Sizes{2, 2, 4, 5, 16}));
  EXPECT_EQ(stored("NC1HWC0", {2, 0, 4, 5}), (Sizes{2, 0, 4, 5, 16}));
  EXPECT_EQ(stored("NDC1HWC0", {2, 33, 3, 4, 5}, 32), (Sizes{2, 3, 2, 4, 5, 32}));
  EXPECT_EQ(stored("FRACTAL_NZ", {7, 33, 40}, 32), (Sizes{7, 2, 3, 16, 32}));
  EXPECT_EQ(stored("FRACTAL_Z", {40, 17, 3, 5}), (Sizes{30, 3, 16, 16}));
  EXPECT_EQ(stored("FRACTAL_Z", {40, 17, 2, 3, 5}), (Sizes{60, 3, 16, 16}));
  // Depthwise: 16 groups to a bundle, and 3 bundles.
  EXPECT_EQ(stored("FRACTAL_Z", {40, 1, 3, 3}, 16, 40), (Sizes{27, 1, 16, 16}));
  EXPECT_EQ(stored("FRACTAL_Z", {48, 4, 1, 1}, 16, 6), (Sizes{2, 2, 16, 16}));
}

TEST(StorageFormat, DefaultBlocks) {
  EXPECT_EQ((Sizes{default_block(32), default_block(16), default_block(8), default_block(4)}),
            (Sizes{16, 16, 32, 64}));
}

TEST(StorageFormat, MapsAxes) {
  const StorageFormat nz = StorageFormat::named("FRACTAL_NZ", 3);
  EXPECT_EQ(nz.stored_axes(1), (SmallVector<int, 2>{2, 3}));
  EXPECT_EQ(nz.stored_axes(2), (SmallVector<int, 2>{1, 4}));
  EXPECT_EQ(StorageFormat::named("NDC1HWC0", 5).stored_axes(1), (SmallVector<int, 2>{2, 5}));
  EXPECT_FALSE(nz.permutation());
}

TEST(StorageFormat, DescribesTheOrdersOfTheCpu) {
  for (int rank = 2; rank <= 6; ++rank) {
    const AxisOrder order = order_with_innermost(rank, 1);
    EXPECT_EQ(StorageFormat::named("CHANNELS_LAST", rank).permutation(), order);
    EXPECT_EQ(StorageFormat::permuted(order).permutation(), order);
  }
  EXPECT_EQ(StorageFormat::permuted({0, 2, 3, 1}).name(), "NHWC");
  EXPECT_EQ(StorageFormat::permuted({0, 1, 2, 3}).name(), "ND");
  EXPECT_EQ(StorageFormat::permuted({1, 0, 2}).permutation(), (AxisOrder{1, 0, 2}));
}

TEST(StorageFormat, WidensSlicesToBlocks) {
  const StorageFormat format = StorageFormat::named("NC1HWC0", 4);
  const Sizes shape{2, 40, 4, 5};
  const Box box = format.stored_box(shape, Box{{1, 2}, {17, 33}, {0, 2}, {3, 5}});
  EXPECT_EQ(box, (Box{{1, 2}, {1, 3}, {0, 2}, {3, 5}, {0, 16}}));
  EXPECT_EQ(format.logical_box(shape, box), (Box{{1, 2}, {16, 40}, {0, 2}, {3, 5}}));
  EXPECT_TRUE(is_empty(format.stored_box(shape, Box{{0, 2}, {17, 17}, {0, 4}, {0, 5}})));
}

TEST(StorageFormat, RefusesWhatDoesNotSuit) {
  EXPECT_THROW(StorageFormat::named("NHCW", 4), InputError);
  EXPECT_THROW(StorageFormat::named("NC1HWC0", 3), InputError);
  EXPECT_THROW(StorageFormat::named("NC1HWC0", 4, -1), InputError);
  EXPECT_THROW(StorageFormat::permuted({0, 0}), InputError);
  EXPECT_THROW(stored("FRACTAL_Z", {7, 1, 1, 1}, 16, 2), InputError);
  EXPECT_THROW(stored("ND", {-1}), InputError);
  EXPECT_THROW(stored("NC1HWC0", {int64_t{1} << 60, 1, 1, 1}), Overflow);

  const Sizes shape{2, 40, 4, 5};
  const StorageFormat format = StorageFormat::named("NC1HWC0", 4);
  EXPECT_THROW(format.stored_box(shape, Box{{0, 2}, {0, 41}, {0, 4}, {0, 5}}), InputError);
  EXPECT_THROW(format.stored_box(shape, Box{{0, 2}}), InputError);
  EXPECT_THROW(format.logical_box(shape, Box{{0, 2}, {0, 4}, {0, 4}, {0, 5}, {0, 16}}), InputError);
  EXPECT_THROW(format.logical_box(shape, Box{{0, 2}, {0, 3}, {0, 4}, {0, 5}, {0, 8}}), InputError);
  EXPECT_THROW(StorageFormat::named("FRACTAL_Z", 4).stored_box(shape, whole_box(shape)), InputError);
}

}  // namespace
}  // namespace lamina
