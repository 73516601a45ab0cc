#include "compile/weights.h"

#include "base/mapped_file.h"
#include "base/thread_pool.h"
#include "kernels/copy.h"
#include "kernels/math/map_elements.h"

namespace lamina::compile {
namespace {

constexpr int64_t kBytesARound = int64_t{16} << 20;

bool has_bit(std::uint32_t bits, size_t index) { return index < 32 && ((bits >> index) & 1) != 0; }

/// Broadcast axes stay broadcast.
Tensor aligned_copy(const Tensor& source) {
  std::vector<int64_t> distinct = source.shape();
  for (size_t axis = 0; axis < distinct.size(); ++axis) {
    if (source.strides()[axis] == 0) distinct[axis] = std::min<int64_t>(distinct[axis], 1);
  }
  const Tensor copy =
      kernels::contiguous(Tensor::borrow(source.dtype(), distinct, source.data(), source.strides()));
  std::vector<int64_t> strides = copy.strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (source.strides()[axis] == 0) strides[axis] = 0;
  }
  return Tensor::borrow(source.dtype(), source.shape(), copy.data(), strides, copy.owner());
}

Tensor multiplied(const ScaledWeights& weights) {
  Tensor product(DType::float32, weights.source.shape());
  const View view = view_of(product);
  const Box box = whole_box(view.shape);
  kernels::copy_box(view_of(weights.source), view, box);
  release_source(weights.source);
  kernels::map_elements(binary_kernel(kernels::Binary::mul, DType::float32), {view, view_of(weights.factors)},
                        view, box);
  return product;
}

int64_t pack(Draft& draft, Node& node, ops::KernelOperator& kernel, const Settings& settings,
             std::span<int> readers) {
  std::vector<Tensor> constants;
  for (const ValueId input : node.inputs) {
    if (settings.reads_weights && draft.scaled_weights.contains(input)) {
      constants.push_back(multiplied(draft.scaled_weights.at(input)));
    } else {
      constants.push_back(input == kNoValue ? Tensor() : draft.types[input].constant);
    }
  }
  const auto parallel_for = [&](int64_t count, FunctionRef<void(int64_t)> task) {
    // A large weight is packed in rounds, so that little of its source is resident beside the packed form.
    int64_t largest = 0;
    for (const Tensor& constant : constants) largest = std::max(largest, stored_bytes(constant));
    const int64_t round = ceil_div(count, std::max<int64_t>(largest / kBytesARound, 1));
    for (int64_t first = 0; first < count; first += round) {
      if (first > 0) std::for_each(constants.begin(), constants.end(), release_source);
      settings.pool->run(std::min(round, count - first),
                         [&](int64_t index, int /*worker*/) { task(first + index); });
    }
  };
  const ops::Packing packing{constants, settings.deterministic, parallel_for};
  const ops::Packed packed = kernel.choose_packing(packing);
  if (settings.reads_weights) kernel.pack(packing);
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (node.inputs[index] == kNoValue) continue;
    if (!has_bit(packed.inputs, index)) {
      draft.types[node.inputs[index]].constant = constants[index];
      continue;
    }
    release_source(constants[index]);
    if (--readers[node.inputs[index]] == 0) draft.types[node.inputs[index]].constant = {};
    node.inputs[index] = kNoValue;
  }
  return packed.bytes;
}

/// Asks the kernel about operands of size 1, since the answer does not depend on sizes.
std::uint32_t unaligned_inputs(const Draft& draft, const Node& node, const ops::KernelOperator& kernel,
                               const NodeFacts& facts) {
  const std::vector<int64_t> ones(std::max<size_t>(kMaxRank, facts.params.size()), 1);
  const auto views = [&](const ValueIds& values) {
    std::vector<View> result(values.size());
    for (size_t index = 0; index < values.size(); ++index) {
      if (values[index] == kNoValue) continue;
      const Type& type = draft.types[values[index]];
      const DimSpan dims(ones.data(), type.shape->size());
      result[index] = {nullptr, type.dtype, dims, dims};
    }
    return result;
  };
  return kernel.layout({views(node.inputs), views(node.outputs), {ones.data(), facts.params.size()}})
      .unaligned;
}

}  // namespace

void release_source(const Tensor& constant) {
  const auto& strides = constant.strides();
  if (std::all_of(strides.begin(), strides.end(), [](int64_t stride) { return stride >= 0; })) {
    release_mapped_pages(constant.data(), stored_bytes(constant));
  }
}

Weights prepare_weights(Draft& draft, const Settings& settings) {
  Weights weights;
  std::vector<bool> counted(draft.types.size());
  // A weight that was computed at load is freed as soon as all of its readers have packed it.
  std::vector<int> readers(draft.types.size());
  for (const ValueId output : draft.graph.outputs) ++readers[output];
  for (const Node& node : draft.graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) ++readers[input];
    }
  }
  for (size_t position = 0; position < draft.graph.nodes.size(); ++position) {
    Node& node = draft.graph.nodes[position];
    ops::Operator* op = draft.facts[position].op.get();
    auto* kernel = dynamic_cast<ops::KernelOperator*>(op);
    weights.packed_bytes.push_back(kernel != nullptr ? pack(draft, node, *kernel, settings, readers) : 0);
    weights.total_bytes += weights.packed_bytes.back();

    for (size_t index = 0; index + node.captures < node.inputs.size(); ++index) {
      if (node.inputs[index] == kNoValue || !draft.types[node.inputs[index]].constant) continue;
      Tensor& constant = draft.types[node.inputs[index]].constant;
      const auto may_stay = [&] {
        return kernel != nullptr &&
               has_bit(unaligned_inputs(draft, node, *kernel, draft.facts[position]), index);
      };
      if (settings.reads_weights && !is_aligned(constant) && !may_stay()) {
        const Tensor source = constant;
        constant = aligned_copy(source);
        release_source(source);
      }
      if (!counted[node.inputs[index]]) weights.total_bytes += stored_bytes(constant);
      counted[node.inputs[index]] = true;
    }
  }
  return weights;
}

}  // namespace lamina::compile
