#include <type_traits>

#include "base/tensor.h"
#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "kernels/copy.h"
#include "ops/random/occasion.h"

namespace lamina::compile::fusion {
namespace {

/// Constants up to this size are compared by their elements, since exporters repeat them for each use.
constexpr int64_t kMaxComparedElements = 64;

/// All that decides a node's results, as bytes.
class Key {
 public:
  Key(const Rewriter& graph, const Node& node) {
    add(node.op);
    add(graph.facts(node).params);
    // However a reshape is spelt, its output's shape says it all.
    const size_t count = is_reshape(node) ? 1 : node.inputs.size();
    add(count);
    for (size_t index = 0; index < count; ++index) add_input(graph, graph.operand(node, index));
    add(node.outputs.size());
    for (const ValueId output : node.outputs) {
      add(output == kNoValue ? DType::undefined : graph.type(output).dtype);
      if (output != kNoValue) add(shape_of(graph, output));
    }
    for (const Attributes::Entry& entry : node.attributes.entries()) {
      add(entry.first);
      add(entry.second.index());
      std::visit([&](const auto& value) { add(value); }, entry.second);
    }
  }

  std::string take() { return std::move(bytes_); }

 private:
  void add_input(const Rewriter& graph, ValueId value) {
    const bool is_small = value != kNoValue && graph.type(value).constant &&
                          graph.type(value).constant.size() <= kMaxComparedElements;
    add(is_small);
    if (is_small) return add(graph.type(value).constant);
    add(value);
  }

  void add(const Tensor& tensor) {
    add(tensor.dtype());
    add(tensor.shape());
    if (tensor.size() > 0) bytes_.append(kernels::contiguous(tensor).data<char>(), byte_size(tensor));
  }

  void add(Expr expr) {
    add(reinterpret_cast<std::uintptr_t>(expr.node()));
    add(expr.value());
  }

  template <class T>
  void add(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      add(value.size());
      for (const auto& item : value) add(item);
    }
  }

  std::string bytes_;
};

}  // namespace

void merge_duplicates(Rewriter& rewriter) {
  using Results = std::unordered_map<std::string, ValueIds>;
  Results results;
  rewriter.rewrite([&](Rewriter& graph) {
    const Node& node = graph.node();
    if (dynamic_cast<const ops::PlannedOperator*>(graph.facts(node).op.get()) == nullptr) {
      results = Results();  // What is shared across the end of a segment must be stored whole, even a view.
      return false;
    }
    if (ops::is_occasional(*graph.facts(node).op)) return false;
    const auto [earlier, is_new] = results.try_emplace(Key(graph, node).take(), node.outputs);
    if (is_new) return false;
    for (size_t index = 0; index < node.outputs.size(); ++index)
      graph.replace_output(index, earlier->second[index]);
    return true;
  });
}

}  // namespace lamina::compile::fusion
