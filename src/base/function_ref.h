#pragma once

#include <type_traits>
#include <utility>

namespace lamina {

template <class Signature>
class FunctionRef;

/// A reference to a callable that outlives it. Unlike std::function it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F, std::enable_if_t<std::is_invocable_r_v<Result, const F&, Args...>, int> = 0>
  FunctionRef(const F& callable)  // NOLINT(*-explicit-*)
      : callable_(&callable), call_([](const void* target, Args... args) -> Result {
          return (*static_cast<const F*>(target))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace lamina
