#pragma once

#include "plan/operator_slicer.h"
#include "report/slice.h"

namespace lamina::report {

/// `wanted` is as for OperatorSlicer::input_slices. With `formats`, all is also given in stored form.
Report node_slice_report(const std::string& label, const plan::OperatorSlicer& slicer,
                         std::span<const std::optional<Box>> wanted,
                         const std::optional<OperandFormats>& formats);

}  // namespace lamina::report
