// The C interface's two phases.

#include "api/c_handles.h"
#include "api/c_status.h"
#include "base/memory.h"
#include "base/out_of_memory.h"
#include "kernels/copy.h"
#include "runtime/errors.h"

namespace lamina::api {
namespace {

using runtime::PreparedCall;

const PreparedCall& call_of(const lamina_launch* launch) {
  return required(reinterpret_cast<const PreparedCall*>(launch), "launch");
}

struct StopCallback {
  int (*should_stop)(void*) = nullptr;
  void* user = nullptr;
};
thread_local StopCallback stop_callback;

/// Those of the calling thread's runs.
runtime::Watchers watchers() {
  static constexpr auto kAsk = [](double /*done*/) {
    if (stop_callback.should_stop != nullptr && stop_callback.should_stop(stop_callback.user) != 0)
      throw CancelledError("the call was cancelled");
  };
  if (stop_callback.should_stop == nullptr) return {};
  static const runtime::Progress progress = kAsk;
  return {&progress};
}

/// With room to align the arena.
size_t workspace_size(const PreparedCall& call) {
  return call.arena_bytes() == 0 ? 0 : static_cast<size_t>(call.arena_bytes() + kAlignment - 1);
}

std::byte* arena_in(const PreparedCall& call, void* workspace, size_t bytes) {
  if (workspace == nullptr) bytes = 0;
  if (bytes < workspace_size(call)) {
    throw runtime::WorkspaceError(
        text("the workspace has {} bytes, but the launch needs {}", bytes, workspace_size(call)),
        static_cast<int64_t>(workspace_size(call)));
  }
  return runtime::offset_from(workspace, -reinterpret_cast<std::intptr_t>(workspace) & (kAlignment - 1));
}

template <class Prepare>
lamina_status hand_out(const Prepare& prepare, const lamina_launch** launch, size_t* workspace_bytes) {
  return guarded([&] {
    required(launch, "launch") = nullptr;
    runtime::Ref<PreparedCall> call = prepare();
    if (workspace_bytes != nullptr) *workspace_bytes = workspace_size(*call);
    *launch = reinterpret_cast<const lamina_launch*>(call.detach());
  });
}

template <class T>
const T& item(std::span<const T> items, size_t index, const char* what) {
  if (index >= items.size())
    fail<InputError>("the launch has {} {}s, so there is no {} {}", items.size(), what, what, index);
  return items[index];
}

const PreparedCall::Output& planned_output(const PreparedCall& call, size_t index) {
  if (call.is_data_dependent())
    fail<InputError>("the launch is data-dependent, so only lamina_run_allocating tells its outputs");
  return item(call.outputs(), index, "output");
}

void write_region(BoxSpan box, lamina_slice* region) {
  for (size_t axis = 0; axis < box.size(); ++axis)
    (&required(region, "region"))[axis] = {box[axis].begin, box[axis].end};
}

/// Takes storage from the caller's allocator, and fills in the results.
class Allocation {
 public:
  Allocation(const PreparedCall& call, lamina_allocator allocate, void* user, lamina_result* results)
      : allocate_(allocate), user_(user), results_(&required(results, "results"), call.outputs().size()) {
    if (allocate == nullptr) refuse_null("allocate");
    std::fill(results_.begin(), results_.end(), lamina_result());
    for (const PreparedCall::Output& output : call.outputs()) {
      if (!output.strides.empty() || output.offset != 0)
        fail<InputError>("output '{}' has strides or an offset, so an allocator cannot place it",
                         output.name);
    }
  }

  void* storage_for(size_t output, const Tensor& tensor) {
    lamina_result& result = results_[output];
    result.dtype = static_cast<std::int32_t>(tensor.dtype());
    result.rank = static_cast<std::int32_t>(tensor.shape().size());
    std::copy(tensor.shape().begin(), tensor.shape().end(), result.shape);
    const int64_t bytes = byte_size(tensor);
    if (bytes == 0) return nullptr;
    result.data = allocate_(user_, output, static_cast<size_t>(bytes));
    if (result.data == nullptr)
      fail<OutOfMemory>("the allocator gave nothing for the {} bytes of output {}", bytes, output);
    if (reinterpret_cast<std::intptr_t>(result.data) % size_of(tensor.dtype()) != 0)
      fail<InputError>("the allocator gave output {} an address that is not aligned", output);
    return result.data;
  }

 private:
  lamina_allocator allocate_;
  void* user_;
  std::span<lamina_result> results_;
};

void run_from_data(const PreparedCall& call, const void* const* inputs, Allocation& allocation) {
  const std::vector<Data> results = call.run_in_stages(call.arguments_at(inputs), watchers());
  for (size_t index = 0; index < results.size(); ++index) {
    const PreparedCall::Output& output = call.outputs()[index];
    const Tensor& result = results[index].tensor;
    if (results[index].sequence)
      fail<UnsupportedError>("output '{}' is a sequence, which the C interface cannot return", output.name);
    if (!result) continue;
    const Tensor described = output.described(result.dtype(), result.shape());
    View target = view_of(described);
    target.origin = static_cast<std::byte*>(allocation.storage_for(index, described));
    if (target.origin != nullptr) kernels::copy_box(view_of(result), target, whole_box(result.shape()));
  }
}

}  // namespace
}  // namespace lamina::api

using namespace lamina::api;

lamina_status lamina_prepare_model(const lamina_model* model, const lamina_call* call,
                                   const lamina_launch** launch, size_t* workspace_bytes) {
  const auto prepare = [&] {
    return lamina::runtime::prepare_model(required(model, "model").loaded->executable, required(call, "call"),
                                          {watchers().progress});
  };
  return hand_out(prepare, launch, workspace_bytes);
}

lamina_status lamina_prepare_operator(lamina_context* context, const lamina_operator* op,
                                      const lamina_call* call, const lamina_launch** launch,
                                      size_t* workspace_bytes) {
  const auto prepare = [&] {
    return required(context, "context").operators.prepare(required(op, "op"), required(call, "call"));
  };
  return hand_out(prepare, launch, workspace_bytes);
}

void lamina_launch_release(const lamina_launch* launch) {
  if (launch != nullptr) intrusive_ptr_release(&call_of(launch));
}

int lamina_launch_is_data_dependent(const lamina_launch* launch) {
  return launch != nullptr && call_of(launch).is_data_dependent() ? 1 : 0;
}

size_t lamina_launch_output_count(const lamina_launch* launch) {
  return launch != nullptr ? call_of(launch).outputs().size() : 0;
}

lamina_status lamina_launch_output(const lamina_launch* launch, size_t output, lamina_tensor* tensor) {
  return guarded([&] {
    const PreparedCall::Output& planned = planned_output(call_of(launch), output);
    required(tensor, "tensor") = lamina::runtime::describe(planned.tensor);
    tensor->offset = planned.offset;
  });
}

lamina_status lamina_launch_output_region(const lamina_launch* launch, size_t output, lamina_slice* region) {
  return guarded([&] { write_region(planned_output(call_of(launch), output).region, region); });
}

lamina_status lamina_launch_input_region(const lamina_launch* launch, size_t input, lamina_slice* region) {
  return guarded([&] { write_region(item(call_of(launch).inputs(), input, "input").region, region); });
}

void lamina_set_stop_check(int (*should_stop)(void*), void* user) { stop_callback = {should_stop, user}; }

lamina_status lamina_run(const lamina_launch* launch, const void* const* inputs, void* const* outputs,
                         void* workspace, size_t workspace_bytes) {
  return guarded([&] {
    const PreparedCall& call = call_of(launch);
    if (call.is_data_dependent())
      lamina::fail<lamina::InputError>("the launch is data-dependent, so it needs lamina_run_allocating");
    std::byte* arena = arena_in(call, workspace, workspace_bytes);
    call.check_inputs(inputs);
    call.check_outputs(inputs, outputs, arena);
    call.run(inputs, outputs, arena, watchers());
  });
}

lamina_status lamina_run_allocating(const lamina_launch* launch, const void* const* inputs, void* workspace,
                                    size_t workspace_bytes, lamina_allocator allocate, void* user,
                                    lamina_result* results) {
  return guarded([&] {
    const PreparedCall& call = call_of(launch);
    std::byte* arena = arena_in(call, workspace, workspace_bytes);
    Allocation allocation(call, allocate, user, results);
    call.check_inputs(inputs);
    if (call.is_data_dependent()) return run_from_data(call, inputs, allocation);
    lamina::runtime::Reused<void*> outputs;
    for (const PreparedCall::Output& output : call.outputs())
      outputs.push_back(output.tensor ? allocation.storage_for(outputs.size(), output.tensor) : nullptr);
    call.check_outputs(inputs, outputs.data(), arena);
    call.run(inputs, outputs.data(), arena, watchers());
  });
}
