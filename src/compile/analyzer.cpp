#include "compile/analyzer.h"

#include <cctype>
#include <unordered_set>
#include <utility>

#include "ops/registry.h"

namespace lamina::compile {
namespace {

/// The longest integer list whose elements get symbols: enough for the pads of any tensor.
constexpr int64_t kMaxNamedElements = int64_t{2} * kMaxRank;

void check_arity(const Node& node, const ops::Arity& arity) {
  const auto inputs = std::ssize(node.inputs) - node.captures;
  if (inputs < arity.min_inputs) fail<ModelError>("it needs {} inputs, but has {}", arity.min_inputs, inputs);
  if (inputs > arity.max_inputs)
    fail<ModelError>("it takes at most {} inputs, but has {}", arity.max_inputs, inputs);
  if (node.outputs.empty() || std::ssize(node.outputs) > arity.max_outputs) {
    fail<ModelError>("it cannot have {} outputs", node.outputs.size());
  }
}

/// A kernel needs the shape of each operand, even of one that the shape rule could do without.
std::optional<ops::Blocked> unknown_operand(const ops::Operator& op, std::span<const Type* const> inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Type* type = inputs[index];
    if (type == nullptr || (!type->is_tensor() && dynamic_cast<const ops::PlannedOperator*>(&op) == nullptr))
      continue;
    if (!type->is_tensor()) fail<ModelError>("input {} is not a tensor", index);
    if (!type->shape || type->dtype == DType::undefined) return ops::Blocked{index, ops::Blocked::Need::rank};
  }
  return std::nullopt;
}

std::string describe_inputs(const Node& node, const Types& types) {
  std::vector<std::string> parts;
  for (size_t index = 0; index + node.captures < node.inputs.size() && index < 8; ++index) {
    if (node.inputs[index] == kNoValue) continue;
    const Type& type = types[node.inputs[index]];
    parts.push_back(text("{}{}", name_of(type.dtype), type.shape ? shape_text(*type.shape) : ""));
  }
  return parts.empty() ? "" : text(" on {}", join(parts));
}

sym::Range range_of_dtype(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  return dtype == DType::int32 ? sym::Range{INT32_MIN, INT32_MAX} : sym::Range{};
}

std::string lower_case(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

}  // namespace

GraphFacts Analyzer::infer(const Graph& graph, std::span<const Type> arguments) {
  GraphFacts facts;
  infer_graph(graph, arguments, facts);
  return facts;
}

void Analyzer::infer_graph(const Graph& graph, std::span<const Type> arguments, GraphFacts& facts) {
  if (arguments.size() != graph.inputs.size()) {
    fail<ModelError>("a subgraph has {} inputs, but is given {}", graph.inputs.size(), arguments.size());
  }
  facts.arguments.assign(arguments.begin(), arguments.end());
  facts.types.resize(graph.values.size());
  for (size_t id = 0; id < graph.values.size(); ++id) {
    if (graph.values[id].constant) facts.types[id] = Type::of(graph.values[id].constant);
  }
  for (size_t index = 0; index < arguments.size(); ++index) {
    const ValueId id = graph.inputs[index];
    facts.types[id] = arguments[index];
    name_elements(graph.values[id], id, facts.types[id]);
  }

  const bool skips = settings_.skip_after_blocked && depth_ == 0;
  std::vector<bool> deferred(graph.values.size());
  facts.nodes.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    const bool skipped = skips && std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId input) {
                           return input != kNoValue && deferred[input];
                         });
    facts.nodes.push_back(skipped ? NodeFacts{.skipped = true} : infer_node(graph, node, facts.types));
    if (!skipped && !facts.nodes.back().blocked) continue;
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) deferred[output] = true;
    }
  }

  for (Type& type : facts.types) refresh(type);
  for (NodeFacts& node : facts.nodes) {
    for (Expr& param : node.params) param = context().refresh(param);
  }
}

NodeFacts Analyzer::infer_node(const Graph& graph, const Node& node, Types& types) {
  NodeFacts facts;
  facts.subgraphs.resize(node.subgraphs.size());
  const Current outer = std::exchange(current_, {&node, &facts});
  try {
    apply_rules(graph, node, types, facts);
  } catch (const InputError& error) {
    // A kernel refused constants, or a size overflowed: no input is to blame.
    current_ = outer;
    fail<ModelError>("{}{}: {}", node.label, describe_inputs(node, types), error.what());
  } catch (const Error&) {
    current_ = outer;
    rethrow_with_context(node.label + describe_inputs(node, types));
  }
  current_ = outer;
  return facts;
}

void Analyzer::apply_rules(const Graph& graph, const Node& node, Types& types, NodeFacts& facts) {
  const ops::Definition* definition = ops::registry().find(node.op);
  if (definition == nullptr) {
    // The file's word on the dtype lets later rules go on. Its shapes are often stale, and are not used.
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) types[output].dtype = graph.values[output].declared.dtype;
    }
    return;
  }
  check_arity(node, definition->arity);
  SmallVector<const Type*> inputs;
  for (const ValueId input : node.inputs) {
    if (input != kNoValue) refresh(types[input]);
    inputs.push_back(input == kNoValue ? nullptr : &types[input]);
  }

  const SymbolId first_symbol = symbols_.size();
  facts.op = definition->make();
  ops::Inference::Result result = ops::Inference(node, inputs, *this).apply(*facts.op);
  facts.params = std::move(result.params);
  facts.consumed = result.consumed;
  facts.blocked = result.blocked;
  facts.unsupported = std::move(result.unsupported);
  if (!facts.blocked && dynamic_cast<const ops::DynamicOperator*>(facts.op.get()) == nullptr) {
    facts.blocked = unknown_operand(*facts.op, inputs);
  }

  for (size_t index = 0; index < node.outputs.size(); ++index) {
    const ValueId output = node.outputs[index];
    if (output == kNoValue) continue;
    Type& type = types[output] = std::move(result.outputs[index]);
    if (!facts.blocked && depth_ == 0) locate_new_sizes(type, output, first_symbol);
    name_elements(graph.values[output], output, type);
  }
}

void Analyzer::locate_new_sizes(const Type& type, ValueId value, SymbolId first) {
  if (first == symbols_.size()) return;
  const auto locate = [&](Expr expr, Origin::Kind kind, int index) {
    const std::optional<SymbolId> id = sym::as_symbol(expr);
    if (id && *id >= first && symbols_[*id].origin.kind == Origin::Kind::none) {
      symbols_[*id].origin = {kind, value, index};
    }
  };
  if (type.present) locate(*type.present, Origin::Kind::presence, 0);
  if (type.sequence) locate(type.sequence->length, Origin::Kind::length, 0);
  if (!type.shape || !type.is_tensor()) return;
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    locate((*type.shape)[axis], Origin::Kind::dim, static_cast<int>(axis));
  }
}

// Naming is free: a symbol is read, and so ends a segment, only if some size comes to depend on it.
void Analyzer::name_elements(const Value& value, ValueId id, Type& type) {
  const bool integer =
      type.dtype == DType::int64 || type.dtype == DType::int32 || type.dtype == DType::boolean;
  if (!integer || !type.is_tensor() || type.constant || type.elements || !type.shape) return;
  refresh(type);
  const std::optional<Dims> dims = static_dims(*type.shape);
  if (!dims || dims->size() > 1 || checked_product(*dims) > kMaxNamedElements) return;
  const auto count = static_cast<int>(checked_product(*dims));
  const std::string name = value.name.empty() ? "value" : value.name;
  Elements elements;
  for (int index = 0; index < count; ++index) {
    const Symbol symbol{.origin = {Origin::Kind::element, depth_ == 0 ? id : kNoValue, index},
                        .declared = range_of_dtype(type.dtype),
                        .why = text("it is read from the values of '{}'", name),
                        .node = current_.node != nullptr ? current_.node->label : ""};
    elements.push_back({symbols_.add_hidden(symbol, count == 1 ? name : text("{}_{}", name, index))});
  }
  type.elements = std::make_shared<const Elements>(std::move(elements));
}

void Analyzer::refresh(Type& type) {
  if (type.constant) return;
  type = map_expressions(type, [&](Expr expr) { return context().refresh(expr); });
}

void Analyzer::require(Expr condition, std::string_view why) {
  condition = context().refresh(condition);
  if (sym::proven(condition)) return;
  if (sym::refuted(condition)) fail<ModelError>("{}", why);
  rules_.push_back({condition, current_.node->label, std::string(why)});
  if (!context().learn(condition)) fail<ModelError>("{}, which no input size allows", why);
}

bool Analyzer::assume(Expr condition, std::string_view why) {
  condition = context().refresh(condition);
  if (condition.is_constant()) return sym::proven(condition);
  // An assumption is checked before anything runs, so it can only be about the input sizes.
  if (settings_.cautious || !is_from_input_sizes(condition)) return false;
  assumptions_.push_back({condition, current_.node->label, std::string(why)});
  return true;
}

std::vector<Expr> Analyzer::plain_rules() const {
  std::vector<Expr> conditions;
  conditions.reserve(rules_.size());
  for (const Rule& rule : rules_) conditions.push_back(rule.condition);
  return symbols_.context().summarize(conditions);
}

std::vector<Rule> Analyzer::assumptions() const {
  std::vector<Rule> open;
  std::unordered_set<Expr, sym::ExprHash> seen;
  for (const Rule& rule : assumptions_) {
    const Expr simplified = symbols_.context().refresh(rule.condition);
    // A rule found later may itself rest on the assumption, so the original form is the one to check.
    if (!sym::proven(simplified) && seen.insert(rule.condition).second) open.push_back(rule);
  }
  return open;
}

Expr Analyzer::new_size(std::string_view why, int64_t min, std::optional<Expr> max) {
  const int64_t most = max ? std::max(sym::range_of(*max).max, min) : sym::Range::kNoMax;
  const Node& node = *current_.node;
  return symbols_.add_hidden(
      {.declared = {min, most}, .bound = max, .why = std::string(why), .node = node.label},
      lower_case(node.op));
}

ops::Surroundings::SubgraphResult Analyzer::infer_subgraph(size_t index, std::span<const Type> inputs,
                                                           Expr condition) {
  if (index >= current_.node->subgraphs.size()) fail<ModelError>("a subgraph is missing");
  const Graph& graph = *current_.node->subgraphs[index];
  GraphFacts& facts = *(current_.facts->subgraphs[index] = std::make_shared<GraphFacts>());
  SubgraphResult result;
  const size_t first_rule = rules_.size();
  ++depth_;
  try {
    const sym::Context::Scope scope(context());
    if (!context().learn(condition)) fail<ModelError>("its condition never holds");
    infer_graph(graph, inputs, facts);
    for (const ValueId input : graph.inputs) result.inputs.push_back(facts.types[input]);
    for (const ValueId output : graph.outputs) result.outputs.push_back(facts.types[output]);
    for (size_t rule = first_rule; rule < rules_.size(); ++rule) {
      result.rules.push_back(
          {rules_[rule].condition, text("in {}, {}", rules_[rule].node, rules_[rule].why)});
    }
  } catch (const ModelError& error) {
    result.failure = facts.failure = error.what();
  }
  --depth_;
  rules_.resize(first_rule);
  return result;
}

}  // namespace lamina::compile
