#pragma once

#include <string_view>

#include "lamina/tensor.hpp"

namespace lamina::ops {

/// Passes its input on. If that holds floats which may not be finite, it is stored whole and shown to the
/// thread's listener, with the node's attribute "site". Nothing is fused or tiled across it.
inline constexpr std::string_view kProbeOp = "lamina.Probe";

/// While it lives, it hears the probes of the calls that this thread makes. It may throw to stop a call.
class ProbeListener {
 public:
  ProbeListener();
  ProbeListener(const ProbeListener&) = delete;
  ProbeListener& operator=(const ProbeListener&) = delete;
  virtual ~ProbeListener();

  virtual void see(std::int64_t site, const Tensor& tensor) = 0;

 private:
  ProbeListener* previous_;
};

/// The first element of each kind, counted in row-major order; -1 if there is none.
struct NonFinite {
  std::int64_t nan = -1;
  std::int64_t positive = -1;
  std::int64_t negative = -1;

  bool any() const { return nan >= 0 || positive >= 0 || negative >= 0; }
};

/// Finds nothing in a tensor that holds no floats of 16 bits or more.
NonFinite find_non_finite(const Tensor& tensor);

}  // namespace lamina::ops
