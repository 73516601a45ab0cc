#include "ops/evaluate.h"

#include "base/axis_order.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/tensor.h"
#include "kernels/copy.h"

namespace lamina::ops {
namespace {

/// `axis` may be Layout::kAny.
Tensor allocate_with_innermost(DType dtype, DimSpan shape, int axis) {
  Tensor storage(dtype, to_vector(shape));
  if (axis == Layout::kAny) return storage;
  std::vector<int64_t> strides(shape.size());
  dense_strides(shape, order_with_innermost(static_cast<int>(shape.size()), axis), strides);
  return Tensor::borrow(dtype, storage.shape(), storage.data(), strides, storage.owner());
}

std::vector<View> views_of(const std::vector<Tensor>& tensors) {
  std::vector<View> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) views.push_back(view_of(tensor));
  return views;
}

Tensor evaluate_view(const ViewOperator& op, std::vector<Tensor>& inputs, std::span<const View> outputs,
                     DimSpan params) {
  std::vector<View> views = views_of(inputs);
  if (!op.can_view({views, outputs, params})) {
    inputs[0] = kernels::contiguous(inputs[0]);
    views[0] = view_of(inputs[0]);
  }
  const DimSpan shape = outputs[0].shape;
  std::vector<int64_t> strides(shape.size());
  const int64_t offset = op.view({views, outputs, params}, whole_box(shape), strides);
  const Tensor& source = inputs[0];
  return Tensor::borrow(source.dtype(), to_vector(shape),
                        source.data<std::byte>() + offset * size_of(source.dtype()), strides, source.owner());
}

void suit_layout(const Layout& layout, size_t index, Tensor& input) {
  const int axis = index < layout.unit_inputs.size() ? layout.unit_inputs[index] : Layout::kAny;
  if (axis != Layout::kAny) {
    if (is_aligned(input) && has_unit_stride(input.shape(), input.strides(), axis)) return;
    Tensor copy = allocate_with_innermost(input.dtype(), input.shape(), axis);
    kernels::copy_box(view_of(input), view_of(copy), whole_box(input.shape()));
    input = std::move(copy);
  } else if (layout.row_major || !is_aligned(input)) {
    input = kernels::contiguous(input);
  }
}

}  // namespace

std::vector<Tensor> evaluate(const PlannedOperator& op, std::vector<Tensor> inputs,
                             std::span<const OutputSpec> outputs, DimSpan params) {
  std::vector<View> output_views;
  for (const OutputSpec& spec : outputs) output_views.push_back({nullptr, spec.dtype, spec.shape, {}});
  const bool empty = checked_product(outputs[0].shape) == 0;
  if (const auto* view = dynamic_cast<const ViewOperator*>(&op); view != nullptr && !empty) {
    return {evaluate_view(*view, inputs, output_views, params)};
  }

  const auto* kernel = dynamic_cast<const KernelOperator*>(&op);
  const Layout layout = empty ? Layout{} : kernel->layout({views_of(inputs), output_views, params});
  std::vector<Tensor> results(outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].dtype == DType::undefined) continue;
    const int innermost = index == 0 ? layout.unit_output : Layout::kAny;
    results[index] = allocate_with_innermost(outputs[index].dtype, outputs[index].shape, innermost);
    if (empty && results[index].size() != 0) refuse_empty_first_output();
  }
  if (empty) return results;

  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index]) suit_layout(layout, index, inputs[index]);
  }
  const std::vector<View> input_views = views_of(inputs);
  output_views = views_of(results);
  const Operands operands{input_views, output_views, params};
  const Box box = whole_box(outputs[0].shape);
  const std::shared_ptr<std::byte> scratch = allocate(kernel->work(operands, box).scratch_bytes);
  kernel->run({operands, box, scratch.get()});
  return results;
}

bool views_without_copy(const ViewOperator& op, const std::vector<Tensor>& inputs, const OutputSpec& output,
                        DimSpan params) {
  const View result{nullptr, output.dtype, output.shape, {}};
  return checked_product(output.shape) == 0 || op.can_view({views_of(inputs), {&result, 1}, params});
}

void refuse_empty_first_output() {
  fail<UnsupportedError>("Lamina cannot compute a node's other outputs when its first output is empty");
}

}  // namespace lamina::ops
