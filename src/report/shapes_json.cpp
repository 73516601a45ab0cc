#include <set>
#include <unordered_set>

#include "report/explain.h"
#include "report/json.h"
#include "report/shapes.h"
#include "report/tensors.h"

namespace lamina::report {
namespace {

class Writer {
 public:
  explicit Writer(const compile::Analysis& analysis) : analysis_(analysis) {
    for (sym::SymbolId id = 0; id < analysis.symbols.input_count(); ++id) used_.insert(id);
  }

  Json document() {
    const std::vector<Entry> entries = named_tensors(analysis_);
    Json values = object_for(entries.size());
    for (const Entry& entry : entries) append(values, *entry.name, value(*entry.type));
    Json rules = Json::array();
    for (const Expr rule : analysis_.plain_rules) rules.push_back(formula(rule));
    Json assumptions = Json::array();
    for (const compile::Rule& rule : analysis_.assumptions) assumptions.push_back(formula(rule.condition));

    Json result = object_for(5);
    append(result, "symbols", symbols());
    append(result, "rules", std::move(rules));
    append(result, "assumptions", std::move(assumptions));
    append(result, "values", std::move(values));
    return result;
  }

 private:
  const Json& formula(Expr expr) {
    const auto [entry, is_new] = formulas_.try_emplace(expr);
    if (!is_new) return entry->second;
    if (!analysis_.symbols.is_from_input_sizes(expr)) {
      for (const sym::SymbolId id : sym::symbols_of(expr)) used_.insert(id);
    }
    return entry->second = expr.is_constant() ? Json(expr.value()) : Json(dim_text(expr));
  }

  Json shape(const Type& type) {
    if (!type.shape) return {};
    Json dims = Json::array();
    for (const Expr dim : *type.shape) dims.push_back(dim == -1 ? Json() : formula(dim));
    return dims;
  }

  Json value(const Type& type) {
    Json result = object_for(4);
    append(result, "dtype", type.dtype == DType::undefined ? Json() : Json(name_of(type.dtype)));
    append(result, "shape", type.sequence ? Json() : shape(type));
    if (type.sequence)
      append(result, "sequence", {{"length", formula(type.sequence->length)}, {"shape", shape(type)}});
    if (type.present) append(result, "optional", true);
    return result;
  }

  Json symbols() {
    // A bound can only name earlier symbols, so going backwards meets those that it brings in.
    // NOLINTNEXTLINE(modernize-loop-convert): the set grows on the way.
    for (auto id = used_.rbegin(); id != used_.rend(); ++id) {
      if (analysis_.symbols[*id].bound) formula(*analysis_.symbols[*id].bound);
    }
    Json result = object_for(used_.size());
    for (const sym::SymbolId id : used_) {
      const compile::Symbol& symbol = analysis_.symbols[id];
      const std::string& name = analysis_.symbols.name(id);
      const sym::Range range = analysis_.ranges[id];
      Json entry{{"min", range.min == sym::Range::kNoMin ? Json() : Json(range.min)},
                 {"max", range.max == sym::Range::kNoMax ? Json() : Json(range.max)}};
      if (!symbol.source_name.empty() && symbol.source_name != name)
        entry["source_name"] = symbol.source_name;
      if (symbol.bound) entry["bound"] = formula(*symbol.bound);
      if (!symbol.node.empty()) entry["node"] = symbol.node;
      if (!symbol.why.empty()) entry["why"] = symbol.why;
      append(result, name, std::move(entry));
    }
    return result;
  }

  const compile::Analysis& analysis_;
  std::set<sym::SymbolId> used_;
  std::unordered_map<Expr, Json, sym::ExprHash> formulas_;
};

Json steps_json(std::span<const Step> steps) {
  Json list = Json::array();
  for (const Step& step : steps) {
    Json entry = object_for(6);
    const auto add_text = [&](const char* key, const std::string& value) {
      if (!value.empty()) append(entry, key, value);
    };
    add_text("size", step.size);
    add_text("tensor", step.tensor);
    if (step.axis) append(entry, "axis", *step.axis);
    if (step.element) append(entry, "element", *step.element);
    add_text("node", step.node);
    add_text("why", step.why);
    add_text("advice", step.advice);
    list.push_back(std::move(entry));
  }
  return list;
}

Json explanation_json(const Explanation& explanation) {
  Json dims = Json::array();
  for (const std::vector<Step>& steps : explanation.dims) dims.push_back(steps_json(steps));
  Json result = object_for(3);
  append(result, "tensor", explanation.tensor);
  append(result, "dims", explanation.type->shape ? std::move(dims) : Json());
  append(result, "rank", steps_json(explanation.rank));
  return result;
}

}  // namespace

std::string shapes_json(const compile::Analysis& analysis, const std::optional<std::string>& explained) {
  Json document = Writer(analysis).document();
  if (explained) append(document, "explanation", explanation_json(explain(analysis, *explained)));
  return dump(document);
}

}  // namespace lamina::report
