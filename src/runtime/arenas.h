#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace lamina::runtime {

/// Keeps arenas between calls, since touching fresh pages costs more than many a kernel. There are as many
/// as calls ever ran at once.
class Arenas {
 public:
  struct Block {
    std::shared_ptr<std::byte> memory;
    std::int64_t bytes = 0;
    std::int64_t used_bytes = 0;
  };

  class Lease {
   public:
    /// A kept arena that is larger than `most` is given back to the system.
    Lease(Arenas& arenas, std::int64_t bytes, std::int64_t most);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    std::byte* data() const { return block_.memory.get(); }

   private:
    Arenas& arenas_;
    Block block_;
  };

  std::int64_t idle_bytes() const;
  /// Frees the arenas that no call is using.
  void trim();

 private:
  mutable std::mutex mutex_;
  std::vector<Block> idle_;
};

}  // namespace lamina::runtime
