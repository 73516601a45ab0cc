#include "report/page.h"

#include "report/json.h"
#include "report/page_template.h"
#include "report/tensors.h"

namespace lamina::report {
namespace {

constexpr std::string_view kDataMark = "{{data}}";

Json inputs_of(const compile::Analysis& analysis) {
  Json inputs = Json::array();
  for (const ValueId id : analysis.graph.inputs) {
    const Type& type = analysis.facts.types[id];
    inputs.push_back({{"name", analysis.graph.values[id].name},
                      {"dtype", name_of(type.dtype)},
                      {"shape", shape_text(type)}});
  }
  return inputs;
}

}  // namespace

std::string plan_page(const std::string& title, const std::string& plan, const compile::Analysis& analysis) {
  // Parsing into ordered objects would take quadratic time, so the plan is checked and then passed as text.
  if (!nlohmann::json::parse(plan, nullptr, false).contains("segments"))
    fail<InputError>("a page can be made only from the report of a plan");
  Json rules = Json::array();
  for (const Expr rule : analysis.plain_rules) rules.push_back(dim_text(rule));
  const Json model = {{"title", title}, {"inputs", inputs_of(analysis)}, {"rules", std::move(rules)}};

  const size_t mark = kPageTemplate.find(kDataMark);
  std::string page(kPageTemplate.substr(0, mark));
  // Only a '<' can end the element that holds the data, and in JSON it occurs only inside strings.
  for (const char character : text("[{},{}]", dump(model), plan)) {
    if (character == '<') {
      page += "\\u003c";
    } else {
      page += character;
    }
  }
  return page.append(kPageTemplate.substr(mark + kDataMark.size()));
}

}  // namespace lamina::report
