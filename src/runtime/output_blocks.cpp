#include "runtime/output_blocks.h"

#include <bit>

#include "base/lock.h"
#include "base/memory.h"

namespace lamina::runtime {
namespace {

/// The heap keeps smaller blocks, and larger ones get huge pages.
constexpr int64_t kSmallest = int64_t{32} << 10;
constexpr int64_t kLargest = int64_t{8} << 20;

/// Eight sizes to an octave, so that a growing cache of keys and values finds its last blocks again.
int64_t rounded(int64_t bytes) {
  return round_up(bytes, static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes))) / 8);
}

}  // namespace

struct OutputBlocks::Loan {
  ~Loan() try {
    if (const std::shared_ptr<OutputBlocks> blocks = lender.lock()) blocks->keep(std::move(block));
  } catch (const std::bad_alloc&) {
    return;  // The block is freed instead.
  }

  std::weak_ptr<OutputBlocks> lender;
  Block block;
};

Tensor OutputBlocks::make(DType dtype, const std::vector<int64_t>& shape) {
  const int64_t bytes = byte_size(dtype, shape);
  if (bytes < kSmallest || bytes > std::min(kLargest, most_idle_bytes_)) return {dtype, shape};
  const auto loan = std::make_shared<Loan>();
  loan->block = take(rounded(bytes));
  loan->lender = weak_from_this();
  return Tensor::borrow(dtype, shape, loan->block.memory.get(), {}, loan);
}

OutputBlocks::Block OutputBlocks::take(int64_t bytes) {
  const Lock lock(mutex_);
  const auto found =
      std::find_if(idle_.rbegin(), idle_.rend(), [&](const Block& block) { return block.bytes == bytes; });
  if (found == idle_.rend()) return {allocate(bytes), bytes};
  Block block = std::move(*found);
  idle_.erase(std::next(found).base());
  idle_bytes_ -= bytes;
  return block;
}

void OutputBlocks::keep(Block block) {
  const Lock lock(mutex_);
  idle_bytes_ += idle_.emplace_back(std::move(block)).bytes;
  for (; idle_bytes_ > most_idle_bytes_; idle_.pop_front()) idle_bytes_ -= idle_.front().bytes;
}

void OutputBlocks::trim() {
  const Lock lock(mutex_);
  idle_.clear();
  idle_bytes_ = 0;
}

}  // namespace lamina::runtime
