#pragma once

#include <vector>

#include "kernels/math/row_kernel.h"

namespace lamina::kernels {

/// Row kernels that feed each other. They take a row block by block, so that what passes between them stays
/// in the first-level cache. The bits are those that the kernels give one after another.
struct Chain {
  static constexpr size_t kMaxInputs = 6;
  static constexpr size_t kMaxSteps = 12;

  struct Operand {
    enum class Kind : std::uint8_t { input, step, number };
    Kind kind = Kind::input;
    size_t index = 0;  ///< Of the input, or of an earlier step.
    float number = 0;  ///< Only for a kernel of several operands.
  };
  struct Step {
    RowKernel kernel;
    size_t operand_count = 0;
    std::array<Operand, kMaxRowInputs> operands;
  };

  /// As a Row, but any input may be uniform. The output may be one of the inputs.
  struct Rows {
    std::array<const void*, kMaxInputs> inputs{};
    std::uint32_t uniform = 0;
    void* output = nullptr;
    int64_t count = 0;
  };

  std::array<DType, kMaxInputs> inputs{};
  DType output = DType::undefined;
  std::vector<Step> steps;  ///< The last makes the output. Each takes its operands in the dtypes they have.

  void operator()(const Rows& rows) const;
};

}  // namespace lamina::kernels
