#pragma once

#include "runtime/prepared_call.h"

namespace lamina::api {

/// Prepares calls of single operators. Each is compiled for its own shapes, and kept in the engine's cache.
class Operators {
 public:
  explicit Operators(runtime::Engine& engine, int64_t cache_capacity)
      : engine_(engine), deciders_(cache_capacity, kDeciderBytes) {}

  runtime::Ref<runtime::PreparedCall> prepare(const lamina_operator& op, const lamina_call& call);

 private:
  static constexpr int64_t kDeciderBytes = 1 << 20;

  runtime::Ref<runtime::Executable> compile(const lamina_operator& op, const lamina_call& call,
                                            runtime::InputMask constants) const;
  runtime::InputMask find_deciders(const lamina_operator& op, const lamina_call& call,
                                   runtime::InputMask offered) const;

  runtime::Engine& engine_;
  /// For a key without values: which inputs' values must be added to it.
  runtime::LaunchCache deciders_;
};

}  // namespace lamina::api
