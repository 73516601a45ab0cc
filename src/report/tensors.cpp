#include "report/tensors.h"

#include <unordered_set>

#include "compile/support.h"

namespace lamina::report {
namespace {

constexpr int64_t kLongestDim = 20'000;

}  // namespace

ValueId Scope::rankless_input(size_t index) const {
  const ValueIds& inputs = graph->nodes[index].inputs;
  const auto found = std::find_if(inputs.begin(), inputs.end(), [&](ValueId id) { return lacks_rank(id); });
  return found == inputs.end() ? kNoValue : *found;
}

std::vector<std::pair<ValueId, const Node*>> Scope::defined_values() const {
  std::vector<std::pair<ValueId, const Node*>> values;
  values.reserve(graph->values.size());
  for (const ValueId input : graph->inputs) values.emplace_back(input, nullptr);
  for (ValueId id = 0; id < std::ssize(graph->values); ++id) {
    if (graph->values[id].constant) values.emplace_back(id, nullptr);
  }
  for (const Node& producer : graph->nodes) {
    for (const ValueId output : producer.outputs) {
      if (output != kNoValue) values.emplace_back(output, &producer);
    }
  }
  return values;
}

std::deque<Scope> scopes_of(const compile::Analysis& analysis) {
  std::deque<Scope> scopes{{&analysis.graph, &analysis.facts}};
  for (size_t next = 0; next < scopes.size(); ++next) {
    const Scope& scope = scopes[next];
    for (size_t index = 0; index < scope.graph->nodes.size(); ++index) {
      const Node& node = scope.graph->nodes[index];
      for (size_t inner = 0; inner < node.subgraphs.size(); ++inner) {
        const compile::GraphFacts* known = scope.facts->nodes[index].subgraphs[inner].get();
        if (known != nullptr && known->failure.empty())
          scopes.push_back({node.subgraphs[inner].get(), known, &scope, index});
      }
    }
  }
  return scopes;
}

std::vector<Entry> named_tensors(const compile::Analysis& analysis) {
  std::vector<Entry> entries;
  std::unordered_set<std::string_view> seen;
  for (const Scope& scope : scopes_of(analysis)) {
    for (const auto& [id, producer] : scope.defined_values()) {
      const std::string& name = scope.graph->values[id].name;
      if (!name.empty() && seen.insert(name).second) entries.push_back({&name, &scope.type(id), producer});
    }
  }
  return entries;
}

bool is_resolved(const compile::Analysis& analysis, Expr expr) {
  return analysis.symbols.is_from_input_sizes(expr) && is_printable(expr);
}

bool is_resolved(const compile::Analysis& analysis, const Type& type) {
  if (type.sequence && !is_resolved(analysis, type.sequence->length)) return false;
  if (type.sequence && type.sequence->items) {
    const std::vector<Type>& items = *type.sequence->items;
    return std::all_of(items.begin(), items.end(),
                       [&](const Type& item) { return is_resolved(analysis, item); });
  }
  return type.shape && std::all_of(type.shape->begin(), type.shape->end(),
                                   [&](Expr dim) { return dim != -1 && is_resolved(analysis, dim); });
}

std::optional<Loss> rank_loss(const Scope& scope, size_t node) {
  const compile::NodeFacts& facts = scope.facts->nodes[node];
  const Node& source = scope.graph->nodes[node];
  if (const auto missing = compile::missing_type(source))
    return Loss{text("{} is not supported", missing->type), "export the model without it"};
  // An importer names what it lacks of an operator that it knows: "tf.Placeholder of string".
  if (!facts.op && source.op.find(' ') != std::string::npos)
    return Loss{text("{} is not supported", source.op), "export the model without it"};
  if (!facts.op) {
    return Loss{"Lamina does not know this operator, and goes on without the shapes of its outputs",
                "export it as standard operators, or add a function that defines it to the model"};
  }
  if (scope.rankless_input(node) != kNoValue) return {};
  if (facts.blocked) return blocked_loss(scope, node, "the rank of its result");
  return Loss{"the rank of its result depends on data",
              "if input sizes decide it, fix them with --dim; the model runs either way"};
}

Loss input_rank_loss(const Scope& scope, ValueId input) {
  if (scope.outer != nullptr) {
    return {text("the rank that {} passes in is unknown, or changes between trips", scope.owner().label),
            "explain the inputs of that node"};
  }
  return {"the model does not give this input's rank",
          text("state it with --shape {}=DIM,DIM,...", scope.graph->values[input].name)};
}

Loss blocked_loss(const Scope& scope, size_t node, std::string_view subject) {
  using Need = ops::Blocked::Need;
  const ops::Blocked blocked = scope.facts->nodes[node].blocked.value();
  const ValueId input = scope.graph->nodes[node].inputs[blocked.input];
  const std::string& name = scope.graph->values[input].name;
  const std::string tensor = name.empty() ? text("input {}", blocked.input) : text("'{}'", name);
  const char* part = blocked.need == Need::value ? "values" : blocked.need == Need::dims ? "size" : "rank";
  return {text("{} depends on the {} of {}", subject, part, tensor),
          blocked.need == Need::value ? text("to know it at load, make {} a constant", tensor)
                                      : text("fix the shape of {} with --dim or --shape", tensor)};
}

bool is_printable(Expr dim) { return sym::printed_size(dim) <= kLongestDim; }

std::string dim_text(Expr dim) { return is_printable(dim) ? sym::to_string(dim) : "_long"; }

std::string shape_text(const Type& type) {
  std::string result = "unknown rank";
  if (type.shape) {
    std::vector<std::string> dims;
    for (const Expr dim : *type.shape) dims.push_back(dim == -1 ? "?" : dim_text(dim));
    result = text("[{}]", join(dims));
  }
  if (type.sequence) result = text("sequence of {} x {}", dim_text(type.sequence->length), result);
  return type.present ? "optional " + result : result;
}

}  // namespace lamina::report
