#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "lamina/lamina.h"

namespace {

using Shape = std::vector<int64_t>;
constexpr int64_t kRefused = -1;

class TargetSizes : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(lamina_target_load("ascend", &target_), LAMINA_OK); }
  void TearDown() override { lamina_target_destroy(target_); }

  int64_t bytes(int32_t dtype, const Shape& shape, bool exact, const lamina_format* format = nullptr) const {
    const lamina_tensor tensor{dtype, static_cast<int32_t>(shape.size()), shape.data(), nullptr, 0, format};
    int64_t result = 0;
    return lamina_target_tensor_bytes(target_, &tensor, exact, &result) == LAMINA_OK ? result : kRefused;
  }

  int64_t packed(int32_t bits, int64_t count) const {
    const lamina_tensor tensor{0, 1, &count};
    int64_t result = 0;
    return lamina_target_packed_bytes(target_, &tensor, bits, 1, &result) == LAMINA_OK ? result : kRefused;
  }

  lamina_target* target_ = nullptr;
};

TEST_F(TargetSizes, AreRoundedUpAndPadded) {
  EXPECT_EQ(bytes(LAMINA_FLOAT32, {3, 3}, false), 96);
  EXPECT_EQ(bytes(LAMINA_FLOAT32, {3, 3}, true), 36);
  EXPECT_EQ(bytes(LAMINA_FLOAT32, {8}, false), 64);
  EXPECT_EQ(bytes(LAMINA_FLOAT32, {0, 5}, false), 64);
  EXPECT_EQ(bytes(LAMINA_FLOAT32, {0, 5}, true), 4);
  EXPECT_EQ(bytes(LAMINA_INT64, {}, true), 8);
}

TEST_F(TargetSizes, PackNarrowElements) {
  EXPECT_EQ(bytes(LAMINA_INT4, {3, 3}, true), 5);
  EXPECT_EQ(bytes(LAMINA_UINT2, {3, 3}, true), 3);
  for (const int bits : {1, 2, 4, 6}) {
    for (int64_t count = 1; count < 40; ++count) EXPECT_EQ(packed(bits, count), (count * bits + 7) / 8);
  }
  EXPECT_EQ(packed(4, INT64_MAX), int64_t{1} << 62);
}

TEST_F(TargetSizes, UseTheBlockOfTheElementWidth) {
  const lamina_format blocked{"NC1HWC0"};
  EXPECT_EQ(bytes(LAMINA_FLOAT16, {1, 3, 2, 2}, true, &blocked), 4 * 16 * 2);
  EXPECT_EQ(bytes(LAMINA_INT8, {1, 3, 2, 2}, true, &blocked), 4 * 32);
  EXPECT_EQ(bytes(LAMINA_INT4, {1, 3, 2, 2}, true, &blocked), 4 * 64 / 2);
  EXPECT_EQ(bytes(LAMINA_INT8, {1, -3, 2, 2}, true, &blocked), kRefused);
}

TEST_F(TargetSizes, RefuseBadTensors) {
  for (const int32_t dtype : {-1, 0, 8, 27}) EXPECT_EQ(bytes(dtype, {1}, true), kRefused);
  for (const int32_t bits : {-8, 0, 3, 256}) EXPECT_EQ(packed(bits, 1), kRefused);
  EXPECT_EQ(bytes(LAMINA_INT8, {0, -1}, true), kRefused);
  EXPECT_NE(std::string(lamina_error_message()).find("negative dim"), std::string::npos);
  EXPECT_EQ(lamina_target_tensor_bytes(target_, nullptr, 0, nullptr), LAMINA_ERROR_INPUT);
}

TEST_F(TargetSizes, RefuseEveryOverflow) {
  EXPECT_EQ(bytes(LAMINA_INT8, {INT64_MAX}, true), INT64_MAX);
  EXPECT_EQ(bytes(LAMINA_UINT2, {INT64_MAX, 2}, true), kRefused);
  EXPECT_EQ(bytes(LAMINA_INT16, {INT64_MAX}, true), kRefused);
  EXPECT_EQ(bytes(LAMINA_INT8, {INT64_MAX}, false), kRefused);
  EXPECT_EQ(bytes(LAMINA_INT8, {INT64_MAX - 31}, false), kRefused);
}

}  // namespace
