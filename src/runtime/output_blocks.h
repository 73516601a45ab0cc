#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "base/tensor.h"

namespace lamina::runtime {

/// Gives outputs the memory of those that the caller has dropped. Blocks of middling size would otherwise go
/// back to the system and be faulted in again, page by page, on each call. Safe for concurrent use.
class OutputBlocks : public std::enable_shared_from_this<OutputBlocks> {
 public:
  explicit OutputBlocks(int64_t most_idle_bytes) : most_idle_bytes_(most_idle_bytes) {}

  /// Uninitialised and row-major. It may outlive this object.
  Tensor make(DType dtype, const std::vector<int64_t>& shape);
  void trim();

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t bytes;
  };
  struct Loan;

  Block take(int64_t bytes);
  void keep(Block block);

  const int64_t most_idle_bytes_;
  std::mutex mutex_;
  std::deque<Block> idle_;  ///< The oldest first.
  int64_t idle_bytes_ = 0;
};

}  // namespace lamina::runtime
