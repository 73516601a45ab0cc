#pragma once

#include <vector>

#include "graph/storage_format.h"
#include "lamina/lamina.hpp"
#include "report/port.h"

namespace lamina::report {

/// With `alignment` a and `step` s, the output's [i*a, j*a) needs the input's [i*s - before, j*s + after).
struct Halo {
  int64_t alignment = 1;
  int64_t step = 1;
  int64_t before = 0;
  int64_t after = 0;
};

/// An axis of an input that moves with one of an output.
struct AxisLink {
  size_t input = 0;
  size_t axis = 0;
  size_t output = 0;
  size_t output_axis = 0;
  std::optional<Halo> halo;  ///< Absent if no repeating pattern shows at these sizes.
};

/// The storage formats of the operands of a model or an operator.
struct OperandFormats {
  std::vector<StorageFormat> inputs;
  std::vector<StorageFormat> outputs;
};

/// The regions of the inputs are those that the regions of the outputs need. `formats` is by port, or empty.
Report slice_report(std::span<const Port> inputs, std::span<const Port> outputs,
                    std::span<const AxisLink> links, const OperandFormats& formats);

}  // namespace lamina::report
