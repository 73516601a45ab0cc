#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace lamina::kernels {

/// Runs `test()` once on each SIMD target that was compiled and that the CPU has.
template <class Test>
void on_each_target(Test&& test) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace lamina::kernels
