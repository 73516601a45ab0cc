#include "ops/random/occasion.h"

#include <sys/random.h>

#include "base/error.h"

namespace lamina::ops {

Occasion& Occasion::current() {
  LAMINA_ASSERT(current_ != nullptr);
  return *current_;
}

std::uint64_t Occasion::entropy() {
  if (entropy_) return *entropy_;
  std::uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0)
    fail<UnsupportedError>("the system gives no random numbers; set the node's 'seed', or `deterministic`");
  return entropy_.emplace(bits);
}

}  // namespace lamina::ops
