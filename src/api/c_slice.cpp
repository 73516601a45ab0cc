// The C interface to slicing one operator.
#include <deque>

#include "api/c_status.h"
#include "api/operator_graph.h"
#include "plan/operator_slicer.h"
#include "runtime/descriptions.h"

namespace lamina::api {
namespace {

using plan::OperatorSlicer;

static_assert(LAMINA_AXIS_ELEMENTWISE == 1 + int(plan::AxisKind::elementwise) &&
              LAMINA_AXIS_WINDOW == 1 + int(plan::AxisKind::window) &&
              LAMINA_AXIS_REDUCE_PRODUCT == 1 + int(plan::AxisKind::reduce_product));

OperatorSlicer make_slicer(const lamina_operator& op, const lamina_call& call) try {
  Graph graph = operator_graph(op, call, inputs_that_may_decide(call));
  std::vector<ValueId> inputs = graph.inputs;
  for (ValueId& id : inputs) {
    if (graph.values[id].declared.dtype == DType::undefined) id = kNoValue;
  }
  const std::vector<ValueId> outputs = graph.outputs;
  return {std::move(graph), inputs, outputs};
} catch (const ModelError& error) {
  // There is no model here: it is the call that does not suit the operator.
  throw InputError(error.what());
}

std::vector<StorageFormat> formats_of(std::span<const OperatorSlicer::Operand> operands,
                                      std::span<const lamina_format* const> given) {
  std::vector<StorageFormat> formats;
  for (size_t index = 0; index < operands.size(); ++index) {
    const OperatorSlicer::Operand& operand = operands[index];
    const bool is_given = index < given.size() && operand.dtype != DType::undefined;
    formats.push_back(runtime::format_of(is_given ? given[index] : nullptr,
                                         static_cast<int>(operand.shape.size()), operand.dtype));
    formats.back().stored_shape(operand.shape);  // Refuses groups that do not suit the shape.
  }
  return formats;
}

std::vector<const lamina_format*> input_formats(const lamina_call& call) {
  std::vector<const lamina_format*> formats;
  for (const lamina_input& input : runtime::items_of(call.inputs, call.input_count, "`inputs`")) {
    for (const lamina_tensor& tensor : runtime::tensors_of(input)) formats.push_back(tensor.format);
    if (input.kind != LAMINA_TENSOR && input.kind != LAMINA_TENSOR_LIST) formats.push_back(nullptr);
  }
  return formats;
}

std::vector<const lamina_format*> output_formats(const lamina_call& call) {
  std::vector<const lamina_format*> formats;
  for (size_t index = 0; call.outputs != nullptr && index < call.output_count; ++index)
    formats.push_back(call.outputs[index].format);
  return formats;
}

bool is_stored(std::int32_t form) {
  if (form != LAMINA_FORM_LOGICAL && form != LAMINA_FORM_STORED)
    fail<InputError>("`form` must be LAMINA_FORM_LOGICAL or LAMINA_FORM_STORED, not {}", form);
  return form == LAMINA_FORM_STORED;
}

/// Split axes as C structs, with the arrays that they point to.
class AxisList {
 public:
  explicit AxisList(std::span<const plan::SplitAxis> splits) {
    for (const plan::SplitAxis& split : splits) {
      items_.push_back({1 + static_cast<std::int32_t>(split.kind), split.inputs.size(), keep(split.inputs),
                        split.outputs.size(), keep(split.outputs)});
    }
  }

  std::span<const lamina_split_axis> items() const { return items_; }

 private:
  const lamina_operand_axis* keep(std::span<const plan::OperandAxis> axes) {
    std::vector<lamina_operand_axis>& array = arrays_.emplace_back();
    for (const plan::OperandAxis& item : axes) array.push_back({item.operand, item.axis});
    return array.data();
  }

  std::vector<lamina_split_axis> items_;
  std::deque<std::vector<lamina_operand_axis>> arrays_;
};

lamina_input_slice describe(const OperatorSlicer::InputSlice& slice, BoxSpan box) {
  lamina_input_slice result{.rank = static_cast<std::int32_t>(box.size())};
  for (size_t axis = 0; axis < box.size(); ++axis) result.region[axis] = {box[axis].begin, box[axis].end};
  for (size_t axis = 0; axis < slice.padding.size(); ++axis) {
    result.padding_before[axis] = slice.padding[axis].before;
    result.padding_after[axis] = slice.padding[axis].after;
  }
  return result;
}

}  // namespace
}  // namespace lamina::api

using namespace lamina;  // NOLINT(*-build-using-namespace)

struct lamina_slicer {
  lamina_slicer(const lamina_operator& op, const lamina_call& call)
      : slicer(api::make_slicer(op, call)),
        inputs(api::formats_of(slicer.inputs(), api::input_formats(call))),
        outputs(api::formats_of(slicer.outputs(), api::output_formats(call))),
        logical_axes(slicer.axes()),
        stored_axes(plan::stored_split_axes(slicer.axes(), inputs, outputs)) {}

  std::vector<lamina_input_slice> input_slices(bool stored, size_t output, const Box& region) const {
    if (output >= outputs.size())
      fail<InputError>("there is no output {}: the operator has {}", output, outputs.size());
    std::vector<std::optional<Box>> wanted(outputs.size());
    wanted[output] =
        stored ? plan::logical_region(outputs[output], slicer.outputs()[output].shape, region) : region;
    std::vector<lamina_input_slice> result;
    for (const plan::OperatorSlicer::InputSlice& slice : slicer.input_slices(wanted)) {
      const size_t input = result.size();
      const std::optional<Box> box =
          stored ? plan::stored_region(inputs[input], slicer.inputs()[input].shape, slice.box) : slice.box;
      if (!box) {
        fail<InputError>("the slice needs a part of input {}, whose format {} maps no slices", input,
                         inputs[input].name());
      }
      result.push_back(api::describe(slice, *box));
    }
    return result;
  }

  plan::OperatorSlicer slicer;
  std::vector<StorageFormat> inputs;
  std::vector<StorageFormat> outputs;
  api::AxisList logical_axes;
  api::AxisList stored_axes;
};

lamina_status lamina_slicer_create(const lamina_operator* op, const lamina_call* call,
                                   lamina_slicer** slicer) {
  return api::guarded([&] {
    lamina_slicer*& result = api::required(slicer, "slicer") = nullptr;
    result = new lamina_slicer(api::required(op, "op"), api::required(call, "call"));
  });
}

void lamina_slicer_destroy(lamina_slicer* slicer) { delete slicer; }

lamina_status lamina_slicer_axes(const lamina_slicer* slicer, int32_t form, const lamina_split_axis** axes,
                                 size_t* count) {
  return api::guarded([&] {
    const lamina_slicer& self = api::required(slicer, "slicer");
    const api::AxisList& list = api::is_stored(form) ? self.stored_axes : self.logical_axes;
    api::required(axes, "axes") = list.items().data();
    api::required(count, "count") = list.items().size();
  });
}

lamina_status lamina_slicer_input_slices(const lamina_slicer* slicer, int32_t form, size_t output,
                                         const lamina_slice* region, size_t region_rank,
                                         lamina_input_slice* slices, size_t slice_count) {
  return api::guarded([&] {
    const lamina_slicer& self = api::required(slicer, "slicer");
    if (slice_count != self.inputs.size())
      fail<InputError>("the call has {} inputs, but `slice_count` is {}", self.inputs.size(), slice_count);
    if (slice_count > 0) api::required(slices, "slices");
    Box box;
    for (const lamina_slice& range : runtime::items_of(region, region_rank, "`region`", kMaxRank))
      box.push_back({range.begin, range.end});
    std::ranges::copy(self.input_slices(api::is_stored(form), output, box), slices);
  });
}
