#include "runtime/prepared_call.h"

#include <cstring>
#include <utility>

#include "kernels/copy.h"
#include "runtime/budget.h"
#include "runtime/call_key.h"
#include "runtime/inputs.h"

namespace lamina::runtime {
namespace {

/// About what the program of one operator takes, with its symbols.
constexpr size_t kOperatorBytes = 8 << 10;

Interval shifted(Interval range, int64_t by) { return {range.begin + by, range.end + by}; }
Interval shifted(Interval range, const void* by) {
  return shifted(range, reinterpret_cast<std::intptr_t>(by));
}
bool meet(Interval a, Interval b) { return !intersect(a, b).empty(); }

void check_address(const void* address, DType dtype, const char* what, size_t index) {
  if (address == nullptr) fail<InputError>("the address of {} {} is NULL", what, index);
  if ((reinterpret_cast<std::intptr_t>(address) & (size_of(dtype) - 1)) != 0)
    fail<InputError>("the address of {} {} is not aligned for {}", what, index, name_of(dtype));
}

template <class From>
bool fits(From value, DType type) {
  return visit_dtype(type, [&]<class To>(To) -> bool {
    if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      return std::in_range<To>(value);
    } else {
      return value == 0 || value == 1;
    }
  });
}

/// Cast would wrap a scalar that is out of range.
void check_fit(const PreparedCall::Input& input, const void* address, size_t index) {
  visit_dtype(input.tensor.dtype(), [&]<class T>(T) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      for (int64_t item = 0; item < input.tensor.size(); ++item) {
        T value{};
        std::memcpy(&value, offset_from(address, item * int64_t{sizeof(T)}), sizeof(T));
        if (!fits(value, input.must_fit))
          fail<InputError>("{} in input {} is out of range for {}", +value, index, name_of(input.must_fit));
      }
    }
  });
}

InputMask deciding_inputs(const Executable& model) {
  InputMask mask = 0;
  for (const compile::Stage::Binding& binding : model.program().stages[0].bindings) {
    if (model.is_one_segment()) mask |= mask_of(binding.where);
  }
  return mask;
}

}  // namespace

PreparedCall::PreparedCall(const Executable& executable, const lamina_call& call, Binding binding,
                           Asker asker)
    : executable_(executable), kept_(binding.is_operator ? &executable : nullptr) {
  std::vector<const void*> known;
  read_inputs(call, binding, known);
  read_outputs(call);
  const std::vector<Data> arguments = arguments_at(known.data());
  const std::vector<int64_t> symbols = bind_inputs(executable.program(), arguments);
  for (size_t index = 0; index < binding.converted.size(); ++index) {
    const DType type = binding.converted[index];
    if (type == DType::undefined || is_float(type)) continue;
    const size_t first = arguments_[index].first;
    inputs_[first].must_fit = type;
    if (const void* values = arguments[index].tensor.data()) check_fit(inputs_[first], values, first);
  }

  if (call.world_size > 1) {
    std::vector<OutputWish> wishes;
    wishes.reserve(outputs_.size());
    for (const Output& output : outputs_) wishes.push_back(output.wish);
    executable.settle_shares(symbols, wishes);
    for (size_t index = 0; index < wishes.size(); ++index) outputs_[index].wish = wishes[index];
  }
  executable.or_frugally([&](const Executable& flavor) { plan_whole(flavor, arguments, asker); });
  for (Input& input : inputs_) {
    if (input.tensor && input.is_read && !input.array)
      input.reach = shifted(reach_of(input.tensor, input.region), input.offset);
  }
}

void PreparedCall::add_input(const lamina_tensor& tensor, const void* deciding,
                             std::vector<const void*>& known) {
  Input& input = inputs_.emplace_back();
  known.push_back(deciding);
  if (tensor.dtype == 0) return;
  input.tensor = tensor_at(tensor, nullptr);
  input.offset = tensor.offset * size_of(input.tensor.dtype());
  input.region = whole_box(input.tensor.shape());
  if (deciding == nullptr) return;
  Key key;
  add_elements(key, describe(input.tensor), offset_from(deciding, input.offset));
  input.decided_by = to_vector(key.words());
}

void PreparedCall::read_inputs(const lamina_call& call, Binding binding, std::vector<const void*>& known) {
  const std::span<const lamina_input> given = inputs_of(call);
  for (size_t index = 0; index < given.size(); ++index) {
    const lamina_input& input = given[index];
    const bool is_list = input.kind == LAMINA_TENSOR_LIST;
    const size_t first = inputs_.size();
    if (is_list) {
      for (const lamina_tensor& member : tensors_of(input)) {
        if (member.dtype == 0 && !binding.spreads_lists)
          fail<InputError>("an item of a sequence cannot be absent");
        add_input(member, nullptr, known);
      }
    } else if (input.kind == LAMINA_ABSENT) {
      add_input({}, nullptr, known);
    } else {
      const lamina_tensor tensor = as_tensor(input);
      dtype_of(tensor.dtype);
      add_input(tensor, has_input(binding.deciding, index) ? input.values : nullptr, known);
      if (input.kind == LAMINA_INT_ARRAY) inputs_.back().array = int_list(integers_of(input));
    }
    if (is_list && !binding.spreads_lists) {
      arguments_.push_back({first, inputs_.size() - first, true});
    } else {
      for (size_t each = first; each < inputs_.size(); ++each) arguments_.push_back({each, 1, false});
    }
  }
  const size_t expected = executable_.program().signature.inputs.size();
  if (arguments_.size() != expected)
    fail<InputError>("the model takes {} inputs, but the call has {}", expected, arguments_.size());
}

void PreparedCall::read_outputs(const lamina_call& call) {
  const std::span<const compile::Program::Output> all = executable_.program().outputs;
  if (call.output_count != 0 && call.output_count != all.size())
    fail<InputError>("the model has {} outputs, but the call has {}", all.size(), call.output_count);
  const plan::Share share = checked_share(call.rank, call.world_size);
  const std::span<const lamina_output> given = outputs_of(call);
  outputs_.reserve(all.size());
  for (size_t index = 0; index < all.size(); ++index) {
    const lamina_output wished = given.empty() ? lamina_output{} : given[index];
    Output& output =
        outputs_.emplace_back(Output{all[index].name, {wished.is_skipped == 0, std::nullopt, share}});
    if (wished.is_skipped != 0) continue;
    if (wished.format != nullptr) output.format = wished.format->name;
    output.strides = Dims(strides_of(wished));
    const auto& shape = all[index].type.shape;
    if (wished.strides != nullptr && output.strides.empty() && shape && !shape->empty())
      fail<InputError>("output '{}' has `strides`, but no `stride_count`", output.name);
    output.offset = wished.offset;
    if (wished.region_rank > 0) output.wish.region.emplace();
    for (const lamina_slice& slice : region_of(wished))
      output.wish.region->push_back({slice.begin, slice.end});
  }
}

Tensor PreparedCall::Output::described(DType dtype, DimSpan shape) const {
  if (!strides.empty() && strides.size() != shape.size()) {
    fail<InputError>("the array given for output '{}' has rank {}, but the result is {} {}", name,
                     strides.size(), name_of(dtype), list_text(shape));
  }
  const lamina_format named{format.c_str()};
  return tensor_at({static_cast<std::int32_t>(dtype), static_cast<std::int32_t>(shape.size()), shape.data(),
                    strides.empty() ? nullptr : strides.data(), offset, format.empty() ? nullptr : &named},
                   nullptr);
}

void PreparedCall::plan_whole(const Executable& flavor, std::span<const Data> arguments, Asker asker) {
  const compile::Stage& stage = flavor.program().stages[0];
  const compile::Segment& segment = stage.segment;
  std::vector<int64_t> symbols = bind_inputs(flavor.program(), arguments);
  const auto is_known = [&](const compile::Stage::Binding& binding) {
    return arguments[binding.where].tensor.data() != nullptr;
  };
  if (!flavor.is_one_segment() || !std::all_of(stage.bindings.begin(), stage.bindings.end(), is_known)) {
    if (stage.bindings.empty()) flavor.evaluate(0, symbols);  // Bad sizes are refused in this phase.
    return;
  }
  read_symbols(stage, arguments, symbols);
  const std::optional<std::vector<int64_t>> slots = flavor.evaluate(0, symbols);
  if (!slots) {
    return flavor.with(Executable::kCautious).or_frugally([&](const Executable& cautious) {
      plan_whole(cautious, arguments, asker);
    });
  }

  std::vector<plan::OutputRequest> requests(outputs_.size());
  int64_t new_bytes = 0;
  for (size_t port = 0; port < outputs_.size(); ++port) {
    Output& output = outputs_[port];
    const Dims shape = port_shape(segment, segment.outputs[port], *slots);
    const std::optional<Box> region = wished_box(output.name, output.wish, shape);
    requests[port].wanted = region.has_value();
    if (!region) continue;
    output.region = *region;
    output.tensor = output.described(segment.values[segment.outputs[port].value].dtype, extents(*region));
    output.has_distinct_elements = has_distinct_elements(output.tensor);
    output.reach = shifted(reach_of(output.tensor, whole_box(output.tensor.shape())),
                           output.offset * size_of(output.tensor.dtype()));
    if (*region != whole_box(shape)) requests[port].region = region;
    requests[port].strides = Dims(DimSpan(output.tensor.strides()));
    if (output.strides.empty()) new_bytes = checked_add(new_bytes, byte_size(output.tensor));
  }

  if (asker.allocates_outputs) require_room_for_results(new_bytes, flavor.engine());
  const std::vector<Dims> strides = port_strides(segment, *slots, arguments);
  plan::Schedule schedule = schedule_within_budget(segment, {*slots, strides, requests}, flavor.engine(),
                                                   {0, new_bytes, asker.progress});
  for (Input& input : inputs_) {
    input.is_read = false;
    std::fill(input.region.begin(), input.region.end(), Interval());
  }
  for (size_t port = 0; port < segment.inputs.size(); ++port) {
    ports_.push_back(arguments_[segment.inputs[port].where].first);
    const plan::TensorId id = schedule.sequence->flow.inputs[port];
    Input& input = inputs_[ports_.back()];
    input.is_read = schedule.sequence->needed.has(id);
    if (input.is_read) input.region = Box(schedule.sequence->needed[id]);
  }
  plan_.emplace(std::move(schedule), flavor.engine().pool->threads());
}

size_t PreparedCall::bytes() const {
  // Each tensor also has two short vectors.
  constexpr size_t kVectorBytes = 96;
  return sizeof(*this) + inputs_.size() * (sizeof(Input) + kVectorBytes) +
         outputs_.size() * (sizeof(Output) + kVectorBytes) + (plan_ ? plan_->bytes() : 0) +
         (kept_ ? kOperatorBytes + static_cast<size_t>(kept_->program().weight_bytes) : 0);
}

void PreparedCall::check_inputs(const void* const* inputs) const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const Input& input = inputs_[index];
    const void* address = inputs != nullptr ? inputs[index] : nullptr;
    if (!input.reach.empty()) {
      check_address(address, input.tensor.dtype(), "input", index);
      if (input.must_fit != DType::undefined) check_fit(input, address, index);
    }
    if (input.decided_by.empty() || input.array || address == nullptr) continue;
    Key key;
    add_elements(key, describe(input.tensor), offset_from(address, input.offset));
    if (!std::equal(input.decided_by.begin(), input.decided_by.end(), key.words().begin())) {
      fail<InputError>(
          "the values of input {} decide a shape, and are not those that the launch was prepared for", index);
    }
  }
}

void PreparedCall::check_outputs(const void* const* inputs, void* const* outputs,
                                 const std::byte* arena) const {
  const Interval workspace = shifted({0, arena_bytes()}, arena);
  const auto check_against_inputs = [&](Interval written, const char* what) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const Input& input = inputs_[index];
      if (!input.reach.empty() && meet(written, shifted(input.reach, inputs[index])))
        fail<InputError>("{} overlaps input {}", what, index);
    }
  };
  if (!workspace.empty()) check_against_inputs(workspace, "the workspace");
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const Output& output = outputs_[index];
    if (output.reach.empty()) continue;
    check_address(outputs != nullptr ? outputs[index] : nullptr, output.tensor.dtype(), "output", index);
    if (!output.has_distinct_elements)
      fail<InputError>("the elements of output {} overlap each other", index);
    const Interval written = shifted(output.reach, outputs[index]);
    check_against_inputs(written, "an output");
    if (meet(written, workspace)) fail<InputError>("output {} overlaps the workspace", index);
    // Outputs may be interleaved, as the columns of one matrix are.
    for (size_t other = 0; other < index; ++other) {
      if (!outputs_[other].reach.empty() &&
          shifted(outputs_[other].reach, outputs[other]).begin == written.begin)
        fail<InputError>("outputs {} and {} have the same address", other, index);
    }
  }
}

void PreparedCall::run(const void* const* inputs, void* const* outputs, std::byte* arena,
                       Watchers watchers) const {
  Reused<std::byte*> bases;
  bases.push_back(nullptr);
  bases.push_back(arena);
  for (const size_t index : ports_) {
    const Input& input = inputs_[index];
    bases.push_back(input.array           ? input.array.data<std::byte>()
                    : input.reach.empty() ? nullptr
                                          : offset_from(inputs[index], input.offset));
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const Output& output = outputs_[index];
    bases.push_back(output.reach.empty()
                        ? nullptr
                        : offset_from(outputs[index], output.offset * size_of(output.tensor.dtype())));
  }
  execute(*plan_, bases, *executable_.engine().pool, watchers);
}

std::vector<Data> PreparedCall::arguments_at(const void* const* inputs) const {
  const auto tensor_of = [&](size_t index) {
    const Input& input = inputs_[index];
    if (input.array || !input.tensor) return input.array;
    const void* address = inputs != nullptr ? inputs[index] : nullptr;
    return Tensor::borrow(input.tensor.dtype(), input.tensor.shape(),
                          address != nullptr ? offset_from(address, input.offset) : nullptr,
                          input.tensor.strides());
  };
  std::vector<Data> result;
  result.reserve(arguments_.size());
  for (const Argument& argument : arguments_) {
    if (!argument.is_sequence) {
      result.push_back({tensor_of(argument.first)});
      continue;
    }
    auto items = std::make_shared<std::vector<Tensor>>();
    for (size_t item = 0; item < argument.count; ++item) items->push_back(tensor_of(argument.first + item));
    result.push_back({{}, std::move(items)});
  }
  return result;
}

std::vector<Data> PreparedCall::run_in_stages(std::vector<Data> arguments, Watchers watchers) const {
  for (Data& argument : arguments) {
    if (!argument.sequence) continue;
    auto items = std::make_shared<std::vector<Tensor>>();
    for (const Tensor& item : *argument.sequence) items->push_back(kernels::contiguous(item));
    argument.sequence = std::move(items);
  }
  std::vector<Data> results = executable_.run(arguments, {.watchers = watchers});
  for (size_t index = 0; index < results.size(); ++index)
    results[index] = wished_part(outputs_[index].name, std::move(results[index]), outputs_[index].wish);
  return results;
}

Ref<PreparedCall> prepare_model(const Executable& model, const lamina_call& call, Asker asker) {
  const InputMask deciding = deciding_inputs(model);
  Engine& engine = model.engine();
  Key key;
  add_settings(key, engine);
  key.add(Key::Tag::model);
  key.add(model.id());
  add_call(key, call);
  add_values(key, call, deciding);
  if (Ref<PreparedCall> hit = engine.cache.find<PreparedCall>(key)) return hit;
  Ref<PreparedCall> prepared(new PreparedCall(model, call, {.deciding = deciding}, asker));
  engine.cache.insert(key, prepared, prepared->bytes());
  return prepared;
}

}  // namespace lamina::runtime
