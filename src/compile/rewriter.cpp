#include "compile/rewriter.h"

#include <utility>

#include "base/memory.h"
#include "compile/halves.h"
#include "ops/control/internal.h"
#include "ops/evaluate.h"
#include "ops/named_elements.h"
#include "ops/random/occasion.h"

namespace lamina::compile {
namespace {

/// A constant is folded unless it would be both larger than this and many times what it is made from.
constexpr int64_t kAlwaysFoldedBytes = int64_t{1} << 20;
constexpr int64_t kMaxFoldGrowth = 8;
/// All folds of a graph together write at most this, and that many times the size of its own constants.
constexpr int64_t kFoldableBytes = int64_t{256} << 20;
constexpr int64_t kMaxTotalGrowth = 64;
/// Beyond that, only constants this small are folded, because rules and patterns read them.
constexpr int64_t kTinyBytes = 256;

Tensor placeholder(const ops::OutputSpec& spec) {
  if (spec.dtype == DType::undefined) return {};
  const std::shared_ptr<std::byte> untouched = allocate_pages(byte_size(spec.dtype, spec.shape));
  return Tensor::borrow(spec.dtype, to_vector(spec.shape), untouched.get(), {}, untouched);
}

}  // namespace

void Rewriter::simplify() {
  foldable_bytes_ = kFoldableBytes;
  for (const Type& known : draft_.types) foldable_bytes_ += kMaxTotalGrowth * stored_bytes(known.constant);
  rebuild([&](Node& node, NodeFacts& facts) { emit(node, std::move(facts)); });
}

void Rewriter::rewrite(FunctionRef<bool(Rewriter&)> replace) {
  count_readers();
  rebuild([&](Node& node, NodeFacts& facts) {
    if (replace(*this)) return release_inputs(node);
    for (const ValueId input : node.inputs) add_reader(input, -1);  // Appending counts them again.
    append(std::move(node), std::move(facts));
  });
}

void Rewriter::count_readers() {
  readers_.assign(draft_.types.size(), 0);
  for (const Node& node : draft_.graph.nodes) {
    for (const ValueId input : node.inputs) add_reader(input);
  }
  for (const ValueId output : draft_.graph.outputs) add_reader(output);
  for (SymbolId id = 0; id < symbols_.size(); ++id) add_reader(symbols_[id].origin.value);
}

void Rewriter::add_reader(ValueId value, int count) {
  if (value == kNoValue) return;
  readers_.resize(draft_.types.size());
  readers_[value] += count;
}

void Rewriter::release_inputs(const Node& node) {
  const auto is_unread = [&](ValueId value) { return value == kNoValue || readers(value) == 0; };
  std::vector<ValueId> released(node.inputs.begin(), node.inputs.end());
  while (!released.empty()) {
    const ValueId value = released.back();
    released.pop_back();
    add_reader(value, -1);
    const Node* source = producer(value);
    if (source != nullptr && std::all_of(source->outputs.begin(), source->outputs.end(), is_unread))
      released.insert(released.end(), source->inputs.begin(), source->inputs.end());
  }
}

const NodeFacts& Rewriter::facts(const Node& node) const {
  return &node == current_ ? *current_facts_ : draft_.facts[&node - draft_.graph.nodes.data()];
}

ValueId Rewriter::operand(const Node& node, size_t index) const {
  if (node.input(index) != kNoValue) return node.input(index);
  const auto given = operands_.find(node.outputs[0]);
  return given != operands_.end() && index < given->second.size() ? given->second[index] : kNoValue;
}

ValueId Rewriter::add_inferred(std::string op, ValueIds inputs, NodeFacts facts, Type type) {
  const ValueId output = draft_.add_value(std::move(type));
  append({std::move(op), current_->label, std::move(inputs), {output}}, std::move(facts));
  return output;
}

void Rewriter::rebuild(FunctionRef<void(Node&, NodeFacts&)> visit) {
  is_read_.assign(draft_.types.size(), false);
  for (SymbolId id = 0; id < symbols_.size(); ++id) {
    const Origin& origin = symbols_[id].origin;
    if (origin.kind == Origin::Kind::element && origin.value != kNoValue) is_read_[origin.value] = true;
  }

  producers_.clear();
  std::vector<Node> nodes = std::exchange(draft_.graph.nodes, {});
  std::vector<NodeFacts> facts = std::exchange(draft_.facts, {});
  draft_.graph.nodes.reserve(nodes.size());
  draft_.facts.reserve(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    Node& node = nodes[index];
    for (ValueId& input : node.inputs) input = resolve(input);
    current_ = &node;
    current_facts_ = &facts[index];
    try {
      visit(node, facts[index]);
    } catch (const InputError& error) {
      fail<ModelError>("{}: {}", node.label, error.what());
    }
  }

  for (ValueId& output : draft_.graph.outputs) output = resolve(output);
  for (SymbolId id = 0; id < symbols_.size(); ++id)
    symbols_[id].origin.value = resolve(symbols_[id].origin.value);
}

ValueId Rewriter::resolve(ValueId value) const {
  while (value != kNoValue && value < std::ssize(replacements_) && replacements_[value] != kNoValue) {
    value = replacements_[value];
  }
  return value;
}

void Rewriter::replace_output(size_t index, ValueId value) {
  if (index >= current_->outputs.size() || current_->outputs[index] == kNoValue) return;
  const ValueId replaced = current_->outputs[index];
  replacements_.resize(draft_.types.size(), kNoValue);
  replacements_[replaced] = value;
  add_reader(value, readers(replaced));
  add_reader(replaced, -readers(replaced));
  Value& successor = draft_.graph.values[value];
  if (successor.name.empty()) successor.name = draft_.graph.values[replaced].name;
}

ValueIds Rewriter::add_node(std::string op, ValueIds inputs, Attributes attributes, size_t output_count) {
  Node node{std::move(op), current_->label, std::move(inputs), {}, std::move(attributes)};
  for (ValueId& input : node.inputs) input = resolve(input);
  for (size_t index = 0; index < output_count; ++index) node.outputs.push_back(draft_.add_value({}));
  NodeFacts facts = analyzer_.infer_node(draft_.graph, node, draft_.types);
  if (!facts.op || facts.blocked || !facts.unsupported.empty()) {
    fail<UnsupportedError>("{}: Lamina cannot run the {} that is a part of it{}", node.label, node.op,
                           facts.unsupported.empty() ? "" : ", with " + facts.unsupported);
  }
  ValueIds outputs = node.outputs;
  emit(std::move(node), std::move(facts));
  for (ValueId& output : outputs) output = resolve(output);
  return outputs;
}

ValueId Rewriter::ints(std::span<const Expr> elements) {
  const ValueId value = draft_.add_value(ops::list_type(elements));
  emit_known(value);
  return value;
}

void Rewriter::emit(Node node, NodeFacts facts) {
  if (std::all_of(node.outputs.begin(), node.outputs.end(),
                  [&](ValueId output) { return is_known(output); })) {
    for (const ValueId output : node.outputs) emit_known(output);
    return;
  }
  Node* outer = std::exchange(current_, &node);
  const bool lowered = compute_in_float32(*this, *facts.op, draft_.types) || facts.op->lower(*this);
  current_ = outer;
  if (lowered) return;

  if (dynamic_cast<const ops::DynamicOperator*>(facts.op.get()) == nullptr) {
    LAMINA_ASSERT(dynamic_cast<const ops::PlannedOperator*>(facts.op.get()) != nullptr);
    if (facts.consumed != 0) operands_[node.outputs[0]] = node.inputs;
    for (size_t index = 0; index < std::min<size_t>(node.inputs.size(), 32); ++index) {
      if (((facts.consumed >> index) & 1) != 0) node.inputs[index] = kNoValue;
    }
    if (fold(node, facts)) return;
  }
  append(std::move(node), std::move(facts));
}

const Node* Rewriter::producer(ValueId value) const {
  const bool is_computed = value != kNoValue && value < std::ssize(producers_) && producers_[value] >= 0;
  return is_computed ? &draft_.graph.nodes[producers_[value]] : nullptr;
}

void Rewriter::append(Node node, NodeFacts facts) {
  producers_.resize(draft_.types.size(), -1);
  for (const ValueId input : node.inputs) add_reader(input);
  for (const ValueId output : node.outputs) {
    if (output != kNoValue) producers_[output] = static_cast<int>(draft_.graph.nodes.size());
  }
  draft_.graph.nodes.push_back(std::move(node));
  draft_.facts.push_back(std::move(facts));
}

bool Rewriter::is_known(ValueId value) const {
  if (value == kNoValue) return true;
  const Type& known = type(value);
  if (!known.is_tensor()) return false;
  if (known.constant) return true;
  // Floats are left to the kernels, which round them as the model expects.
  if (!known.elements || is_float(known.dtype) || (value < std::ssize(is_read_) && is_read_[value]))
    return false;
  return std::none_of(known.elements->begin(), known.elements->end(),
                      [&](const Element& element) { return symbols_.reads_elements(element.numerator); });
}

void Rewriter::emit_known(ValueId value) {
  if (value == kNoValue || type(value).constant) return;
  Type& known = draft_.types[value];
  std::vector<Expr> elements;
  for (const Element& element : *known.elements) elements.push_back(element.numerator);
  if (const std::optional<Dims> numbers = static_dims(elements)) {
    known = Type::of(tensor_of_ints(known.dtype, *static_dims(*known.shape), *numbers));
  } else {
    append({.op = "lamina.Sizes", .label = current_->label, .outputs = {value}},
           {.op = ops::make_sizes_operator(), .params = std::move(elements)});
  }
}

bool Rewriter::fold(const Node& node, const NodeFacts& facts) {
  const std::optional<Dims> params = static_dims(facts.params);
  if (!params || ops::is_occasional(*facts.op)) return false;
  std::vector<Tensor> inputs;
  int64_t bytes_read = 0;
  for (const ValueId input : node.inputs) {
    if (input != kNoValue && !type(input).constant) return false;
    inputs.push_back(input == kNoValue ? Tensor() : type(input).constant);
    bytes_read += stored_bytes(inputs.back());
  }
  std::vector<ops::OutputSpec> specs(node.outputs.size());
  int64_t bytes_written = 0;
  for (size_t index = 0; index < specs.size(); ++index) {
    if (node.outputs[index] == kNoValue) continue;
    const std::optional<Dims> shape = static_dims(*type(node.outputs[index]).shape);
    if (!shape) return false;
    specs[index] = {type(node.outputs[index]).dtype, *shape};
    bytes_written = checked_add(bytes_written, byte_size(specs[index].dtype, *shape));
  }

  const auto& op = static_cast<const ops::PlannedOperator&>(*facts.op);
  const auto* view = dynamic_cast<const ops::ViewOperator*>(&op);
  const bool is_free = view != nullptr && ops::views_without_copy(*view, inputs, specs[0], *params);
  if (!is_free && bytes_written > std::max(kAlwaysFoldedBytes, kMaxFoldGrowth * bytes_read)) return false;
  if (!is_free && bytes_written > kTinyBytes) {
    if (bytes_written > foldable_bytes_) return false;
    foldable_bytes_ -= bytes_written;
  }
  std::vector<Tensor> results;
  if (is_free || settings_.reads_weights || bytes_read + bytes_written <= kAlwaysFoldedBytes) {
    results = ops::evaluate(op, std::move(inputs), specs, *params);
  } else {
    for (const ops::OutputSpec& spec : specs) results.push_back(placeholder(spec));
  }
  for (size_t index = 0; index < results.size(); ++index) {
    if (node.outputs[index] != kNoValue)
      draft_.types[node.outputs[index]] = Type::of(std::move(results[index]));
  }
  return true;
}

}  // namespace lamina::compile
