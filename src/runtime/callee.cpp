#include "runtime/callee.h"

#include "kernels/copy.h"
#include "runtime/call_key.h"

namespace lamina::runtime {
namespace {

using Need = compile::Guard::Need;

/// Each variant has its own packed weights, so few are kept.
constexpr int64_t kMaxVariants = 16;

void add_guard(Key& key, Need need, const Data& data) {
  const Tensor& tensor = data.tensor;
  key.add(Key::Tag::guard, data.sequence ? -1 : static_cast<std::int32_t>(tensor.dtype()));
  key.add(std::ssize(tensor.shape()));
  if (need != Need::rank) key.add_list(tensor.shape());
  if (need == Need::value && tensor) add_elements(key, describe(tensor), tensor.data());
}

void specialize(Value& input, Need need, const Data& data) {
  const Tensor& tensor = data.tensor;
  if (!tensor) {
    input.declared.is_sequence = input.declared.is_sequence || data.sequence;
    input.declared.is_optional = input.declared.is_optional || data.empty();
    return;
  }
  input.declared.dtype = tensor.dtype();
  if (!input.declared.shape) input.declared.shape.emplace(tensor.shape().size());
  if (need == Need::rank) return;
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis)
    (*input.declared.shape)[axis] = {tensor.shape()[axis], {}};
  if (need != Need::value) return;
  input.constant = Tensor(tensor.dtype(), tensor.shape());
  kernels::copy_box(view_of(tensor), view_of(input.constant), whole_box(tensor.shape()));
}

}  // namespace

Callee::Callee(compile::Subgraph subgraph, Engine& engine)
    : subgraph_(std::move(subgraph)), engine_(engine), variants_(kMaxVariants) {
  if (!subgraph_.guards.empty() || !subgraph_.failure.empty()) return;
  try {
    only_ =
        new Executable(std::move(subgraph_.graph), compile::DimBounds(), engine, Executable::Role::subgraph);
  } catch (const ModelError& error) {
    subgraph_.failure = error.what();  // Valid inputs may never come this way.
  }
}

std::vector<Data> Callee::call(std::span<const Data> arguments, const CallState& state) {
  if (!subgraph_.failure.empty())
    fail<InputError>("these inputs lead to a subgraph that cannot run: {}", subgraph_.failure);
  return (only_ ? only_ : variant_for(arguments))->run(arguments, state);
}

Ref<Executable> Callee::variant_for(std::span<const Data> arguments) {
  Key key;
  for (const compile::Guard& guard : subgraph_.guards) add_guard(key, guard.need, arguments[guard.input]);
  if (Ref<Executable> hit = variants_.find<Executable>(key)) return hit;

  Graph graph = subgraph_.graph;
  for (const compile::Guard& guard : subgraph_.guards) {
    specialize(graph.values[graph.inputs[guard.input]], guard.need, arguments[guard.input]);
  }
  try {
    Ref<Executable> variant =
        new Executable(std::move(graph), compile::DimBounds(), engine_, Executable::Role::subgraph);
    variants_.insert(key, variant, 0);
    return variant;
  } catch (const ModelError& error) {
    fail<InputError>("the model cannot run on these inputs: {}", error.what());
  }
}

}  // namespace lamina::runtime
