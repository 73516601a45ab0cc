#pragma once

#include <cstdint>
#include <optional>

#include "ops/operator.h"

namespace lamina::ops {

/// One run of a plan, which lasts as long as this object and belongs to the thread that made it. It is all
/// that tells one run's random numbers from another's.
class Occasion {
 public:
  explicit Occasion(std::uint64_t repetition) : repetition_(repetition), outer_(current_) { current_ = this; }
  ~Occasion() { current_ = outer_; }
  Occasion(const Occasion&) = delete;
  Occasion& operator=(const Occasion&) = delete;

  static Occasion& current();

  /// Tells apart the runs of a loop's body within one call of the model. It is 0 outside loops.
  std::uint64_t repetition() const { return repetition_; }
  /// From the operating system, when first asked for, so that forked processes differ too.
  std::uint64_t entropy();

 private:
  static inline thread_local Occasion* current_ = nullptr;

  std::uint64_t repetition_;
  std::optional<std::uint64_t> entropy_;
  Occasion* outer_;
};

/// The repetition of a node's call number `count` of a subgraph, where the node itself runs in `outer`.
constexpr std::uint64_t nested_repetition(std::uint64_t outer, std::uint64_t count) {
  return outer * 0x9e3779b97f4a7c15 + count;
}

/// A kernel whose result depends on the Occasion, and which is therefore neither folded nor merged with its
/// like. Its output has one element, so that it runs on the calling thread.
class OccasionalOperator : public KernelOperator {};

inline bool is_occasional(const Operator& op) {
  return dynamic_cast<const OccasionalOperator*>(&op) != nullptr;
}

}  // namespace lamina::ops
