#include "runtime/output_blocks.h"

#include <gtest/gtest.h>

namespace lamina::runtime {
namespace {

TEST(OutputBlocks, ReusesOnlyWhatWasDropped) {
  auto blocks = std::make_shared<OutputBlocks>(1 << 20);
  const Tensor held = blocks->make(DType::uint8, {100'000});
  const void* dropped = blocks->make(DType::uint8, {100'000}).data();
  EXPECT_NE(dropped, held.data());
  EXPECT_EQ(blocks->make(DType::uint8, {100'100}).data(), dropped);
  EXPECT_NE(blocks->make(DType::uint8, {200'000}).data(), dropped);

  blocks.reset();
  std::fill_n(held.data<char>(), held.size(), 1);
  EXPECT_EQ(held.data<char>()[held.size() - 1], 1);
}

}  // namespace
}  // namespace lamina::runtime
