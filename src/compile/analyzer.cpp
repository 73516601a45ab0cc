#include "compile/analyzer.h"

#include <cctype>
#include <utility>

#include "compile/halves.h"
#include "ops/named_elements.h"
#include "symbolic/cases.h"

namespace lamina::compile {
namespace {

constexpr int64_t kLongestQuotedDim = 200;
constexpr int64_t kUsualSize = 2048;
constexpr size_t kMaxAssumedInSummary = 8;
/// A loop's body is inferred a few times, so the work is exponential in the nesting. Each time makes symbols.
constexpr int kFreeNesting = 4;
constexpr SymbolId kMaxNestedSymbols = 1 << 15;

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

/// The first operand with symbolic dims, or else with symbolic values.
std::optional<ops::Blocked> symbolic_operand(std::span<const Type* const> inputs) {
  std::optional<ops::Blocked> found;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Type* type = inputs[index];
    if (type == nullptr || !type->is_tensor() || !type->shape) continue;
    if (!static_dims(*type->shape)) return ops::Blocked{index, ops::Blocked::Need::dims};
    if (type->elements && !found) found = ops::Blocked{index, ops::Blocked::Need::value};
  }
  return found;
}

/// Whether a condition can be learnt without narrowing any symbol's range, which is reported as a fact.
bool keeps_ranges(Symbols& symbols, Expr condition) {
  const auto ranges = [&] {
    std::vector<sym::Range> all;
    all.reserve(static_cast<size_t>(symbols.input_count()));
    for (SymbolId id = 0; id < symbols.input_count(); ++id) all.push_back(symbols.range(id));
    return all;
  };
  const std::vector<sym::Range> before = ranges();
  const sym::Context::Scope scope(symbols.context());
  return symbols.context().learn(condition) && ranges() == before;
}

bool holds_at_usual_sizes(sym::Context& context, Expr condition) {
  const sym::Context::Scope scope(context);
  for (const SymbolId id : sym::symbols_of(condition)) {
    if (!context.learn(sym::less_equal(context.symbol(id), kUsualSize))) return false;
  }
  return sym::proven(context.refresh(condition));
}

std::string describe_inputs(const Node& node, const Types& types) {
  std::vector<std::string> parts;
  for (size_t index = 0; index + node.captures < node.inputs.size() && index < 8; ++index) {
    if (node.inputs[index] == kNoValue) continue;
    const Type& type = types[node.inputs[index]];
    std::vector<std::string> dims;
    for (const Expr dim : type.shape.value_or(Shape())) {
      dims.push_back(sym::printed_size(dim) > kLongestQuotedDim ? "..." : sym::to_string(dim));
    }
    parts.push_back(text("{}{}", name_of(type.dtype), type.shape ? text("[{}]", join(dims)) : ""));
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

  if (depth_ == 0 && !settings_.cautious) assume_unstretched(graph, facts.types);
  for (Type& type : facts.types) refresh(type);
  for (NodeFacts& node : facts.nodes) {
    for (Expr& param : node.params) param = refreshed(param);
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
  ops::Inference::Result result = apply_or_forget(*definition, node, inputs, facts);
  facts.params = std::move(result.params);
  facts.consumed = result.consumed;
  facts.blocked = result.blocked;
  // Whether such a node can run shows when it is inferred again, in float32.
  if (!computes_on_halves(node, *facts.op, types)) facts.unsupported = std::move(result.unsupported);
  if (!facts.blocked && dynamic_cast<const ops::DynamicOperator*>(facts.op.get()) == nullptr) {
    facts.blocked = unknown_operand(*facts.op, inputs);
  }

  for (size_t index = 0; index < node.outputs.size(); ++index) {
    const ValueId output = node.outputs[index];
    if (output == kNoValue) continue;
    Type& type = types[output] = std::move(result.outputs[index]);
    if (!facts.blocked && depth_ == 0) {
      locate_new_sizes(type, output, first_symbol);
      note_sizes(type);
    }
    name_elements(graph.values[output], output, type);
  }
}

// Where formulas outgrow what can be represented, they are given up. The node then waits for real sizes.
ops::Inference::Result Analyzer::apply_or_forget(const ops::Definition& definition, const Node& node,
                                                 std::span<const Type* const> inputs, NodeFacts& facts) {
  std::optional<ops::Blocked> blocked;
  try {
    facts.op = definition.make();
    return ops::Inference(node, inputs, *this).apply(*facts.op);
  } catch (const Overflow&) {
    blocked = symbolic_operand(inputs);
    if (!blocked) throw;
  }
  std::unordered_map<Expr, Expr, sym::ExprHash> stand_ins;
  const auto forget = [&](Expr expr) {
    if (expr.is_constant()) return expr;
    const auto [entry, is_new] = stand_ins.try_emplace(expr);
    if (is_new)
      entry->second = new_size("its formula is too large", std::min<int64_t>(sym::range_of(expr).min, 0), {});
    return entry->second;
  };
  Types vague;
  SmallVector<const Type*> operands;
  for (const Type* type : inputs)
    operands.push_back(type == nullptr ? nullptr : &vague.emplace_back(map_expressions(*type, forget)));
  facts.op = definition.make();
  ops::Inference::Result result = ops::Inference(node, operands, *this).apply(*facts.op);
  result.blocked = blocked;
  return result;
}

// An attention mask that is cut to size can stretch a `seq` of 1, which no exporter means. The rules are all
// found by now, so they still allow it; only the shapes leave that case to the cautious program.
void Analyzer::assume_unstretched(const Graph& graph, const Types& types) {
  for (const ValueId output : graph.outputs) {
    for (const Expr dim : types[output].shape.value_or(Shape())) {
      for (const Expr found : sym::unstretched_symbols(refreshed(dim))) {
        const Expr condition = refreshed(found);
        if (condition.is_constant() || !is_from_input_sizes(condition) || !keeps_ranges(symbols_, condition))
          continue;
        context().learn(condition);
        const Rule rule{condition, text("output '{}'", graph.values[output].name),
                        "a slice does not stretch an input's dim of 1"};
        assumptions_.push_back({rule, Assumption::Kind::late});
      }
    }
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

void Analyzer::note_sizes(const Type& type) {
  if (!type.shape || !type.is_tensor()) return;
  for (const Expr dim : *type.shape) {
    if (is_from_input_sizes(dim) || !late_dims_.insert(dim).second) continue;
    for (const SymbolId id : sym::symbols_of(dim)) late_sizes_.insert(id);
  }
}

bool Analyzer::is_read_anyway(Expr expr) const {
  const std::vector<SymbolId> ids = sym::symbols_of(expr);
  return depth_ == 0 && std::all_of(ids.begin(), ids.end(), [&](SymbolId id) {
           return id < symbols_.input_count() ||
                  (late_sizes_.contains(id) && symbols_[id].origin.value != kNoValue);
         });
}

// Naming is free: a symbol is read, and so ends a segment, only if some size comes to depend on it.
void Analyzer::name_elements(const Value& value, ValueId id, Type& type) {
  if (type.constant || type.elements || is_float(type.dtype)) return;
  refresh(type);
  const std::optional<int> unnamed = ops::unnamed_elements(type);
  if (!unnamed) return;
  const int count = *unnamed;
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
  if (type.shape && type.is_tensor() && !type.elements && !type.extremes) {
    for (Expr& dim : *type.shape) dim = refreshed(dim);
    return;
  }
  type = map_expressions(type, [&](Expr expr) { return refreshed(expr); });
}

Expr Analyzer::refreshed(Expr expr) {
  try {
    return context().refresh(expr);
  } catch (const Overflow&) {
    return expr;
  }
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
  const bool is_about_data = !is_from_input_sizes(condition);
  if (settings_.cautious || (is_about_data && !is_read_anyway(condition))) return false;
  const auto kind =
      holds_at_usual_sizes(context(), condition) ? Assumption::Kind::remote : Assumption::Kind::plain;
  // One about data is checked part-way, and if it fails all the work so far is lost.
  if (is_about_data && kind != Assumption::Kind::remote) return false;
  assumptions_.push_back({{condition, current_.node->label, std::string(why)}, kind});
  return true;
}

std::vector<Expr> Analyzer::plain_rules() const {
  std::vector<Expr> conditions;
  conditions.reserve(rules_.size());
  for (const Rule& rule : rules_) conditions.push_back(rule.condition);
  std::vector<Expr> assumed;
  for (const auto& [rule, kind] : needed_assumptions()) {
    if (kind == Assumption::Kind::plain && assumed.size() < kMaxAssumedInSummary)
      assumed.push_back(rule.condition);
  }
  return sym::summarize(symbols_.context(), conditions, assumed);
}

std::vector<Rule> Analyzer::assumptions() const {
  std::vector<Rule> rules;
  for (Assumption& assumption : needed_assumptions()) rules.push_back(std::move(assumption.rule));
  return rules;
}

std::vector<Rule> Analyzer::conditions_on_data() const {
  std::vector<Rule> found;
  const auto note = [&](const Rule& rule) {
    if (!is_from_input_sizes(rule.condition)) found.push_back(rule);
  };
  std::for_each(rules_.begin(), rules_.end(), note);
  for (const Assumption& assumption : assumptions_) note(assumption.rule);
  return found;
}

std::vector<Analyzer::Assumption> Analyzer::needed_assumptions() const {
  std::vector<Assumption> needed;
  std::vector<Expr> conditions;
  std::unordered_set<Expr, sym::ExprHash> seen;
  for (const auto& [rule, kind] : assumptions_) {
    // A later rule that implies an assumption may itself rest on it, and so refuse sizes that are valid.
    const bool is_moot =
        kind == Assumption::Kind::remote && sym::proven(symbols_.context().refresh(rule.condition));
    if (is_moot || !seen.insert(rule.condition).second) continue;
    needed.push_back({rule, kind});
    conditions.push_back(rule.condition);
  }
  sym::keep_independent(conditions);
  for (size_t index = 0; index < needed.size(); ++index) needed[index].rule.condition = conditions[index];
  std::erase_if(needed, [](const Assumption& assumption) { return sym::proven(assumption.rule.condition); });
  return needed;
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
  if (depth_ >= kFreeNesting && symbols_.size() > kMaxNestedSymbols) {
    fail<UnsupportedError>("loops nest too deeply: inferring their shapes takes more than {} symbols",
                           kMaxNestedSymbols);
  }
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
