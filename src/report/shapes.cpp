#include "report/shapes.h"

#include <nlohmann/json.hpp>
#include <set>

#include "report/table.h"

namespace lamina::report {

using compile::Analysis;

std::string shapes_json(const Analysis& analysis) {
  using Json = nlohmann::ordered_json;
  Json document{{"symbols", Json::object()}, {"rules", Json::array()}, {"values", Json::object()}};
  for (sym::SymbolId id = 0; id < analysis.symbols.input_count(); ++id) {
    const sym::Range range = analysis.ranges[id];
    document["symbols"][analysis.symbols.name(id)] = {
        {"min", range.min}, {"max", range.max == sym::Range::kNoMax ? Json() : Json(range.max)}};
  }
  for (const Expr rule : analysis.plain_rules) document["rules"].push_back(sym::to_string(rule));
  for (size_t id = 0; id < analysis.graph.values.size(); ++id) {
    const Type& type = analysis.facts.types[id];
    if (analysis.graph.values[id].name.empty()) continue;
    Json shape;
    if (type.shape) {
      shape = Json::array();
      for (const Expr dim : *type.shape)
        shape.push_back(dim.is_constant() ? Json(dim.value()) : Json(sym::to_string(dim)));
    }
    document["values"][analysis.graph.values[id].name] = {{"dtype", name_of(type.dtype)}, {"shape", shape}};
  }
  return document.dump();
}

std::string shapes_table(const Analysis& analysis) {
  Table table;
  for (size_t id = 0; id < analysis.graph.values.size(); ++id) {
    const Type& type = analysis.facts.types[id];
    table.add({analysis.graph.values[id].name, type.shape ? shape_text(*type.shape) : "?"});
  }
  return table.section("Tensors");
}

std::string shapes_summary(const Analysis& analysis) { return shapes_table(analysis); }

}  // namespace lamina::report
