#include "report/explain.h"

#include <map>
#include <set>

#include "formats/selection.h"
#include "report/shapes_sources.h"
#include "report/similar_names.h"
#include "report/table.h"

namespace lamina::report {
namespace {

using compile::Analysis;

/// The text leaves out the middle of a trace that has more steps.
constexpr size_t kMaxSteps = 14;

/// A number, in the graph that holds it.
struct Place {
  const Scope* scope;
  Spot spot;

  Expr number() const { return number_at(*scope, spot).value_or(0); }
  auto operator<=>(const Place&) const = default;  // NOLINT(modernize-use-nullptr)
};

class Tracer {
 public:
  Tracer(const Analysis& analysis, const std::deque<Scope>& scopes) : analysis_(analysis), scopes_(scopes) {}

  std::vector<Step> trace_dim(Place start) {
    std::vector<Step> steps;
    std::set<Place> seen;
    for (std::vector<Place> pending{start}; !pending.empty();) {
      const Place place = outside_captures(pending.back());
      pending.pop_back();
      if (!seen.insert(place).second) continue;
      const std::vector<Place> sources = followed_sources(place);
      if (sources.size() != 1 || sources[0].number() != place.number()) describe(place, sources, steps);
      pending.insert(pending.end(), sources.rbegin(), sources.rend());
    }
    return steps;
  }

  /// The place where a value's rank was lost.
  Step trace_rank(const Scope* scope, ValueId value) {
    while (true) {
      const Place place = outside_captures({scope, {value, false, 0}});
      scope = place.scope;
      const std::optional<size_t> index = producer(place);
      const std::optional<Loss> loss =
          index ? rank_loss(*scope, *index) : input_rank_loss(*scope, place.spot.value);
      if (loss) {
        return {.tensor = scope->graph->values[place.spot.value].name,
                .node = index ? scope->graph->nodes[*index].label : "",
                .why = loss->why,
                .advice = loss->advice};
      }
      value = scope->rankless_input(*index);
    }
  }

 private:
  static Place outside_captures(Place place) {
    while (place.scope->outer != nullptr) {
      const std::vector<ValueId>& inputs = place.scope->graph->inputs;
      const Node& owner = place.scope->owner();
      const auto last = inputs.rbegin() + owner.captures;
      const auto found = std::find(inputs.rbegin(), last, place.spot.value);
      if (found == last) break;
      const Place outer{
          place.scope->outer,
          {owner.inputs.rbegin()[found - inputs.rbegin()], place.spot.is_element, place.spot.index}};
      if (number_at(*place.scope, place.spot) && !number_at(*outer.scope, outer.spot)) break;
      place = outer;
    }
    return place;
  }

  std::optional<size_t> producer(Place place) {
    const Graph& graph = *place.scope->graph;
    std::vector<std::optional<size_t>>& producers = producers_[&graph];
    if (producers.empty()) {
      producers.resize(graph.values.size());
      for (size_t index = 0; index < graph.nodes.size(); ++index) {
        for (const ValueId output : graph.nodes[index].outputs) {
          if (output != kNoValue) producers[output] = index;
        }
      }
    }
    return producers[place.spot.value];
  }

  /// The same number in each branch that can give an output of an If.
  std::vector<Place> branch_results(Place place, size_t node) const {
    const ValueIds& outputs = place.scope->graph->nodes[node].outputs;
    const auto output = std::find(outputs.begin(), outputs.end(), place.spot.value) - outputs.begin();
    std::vector<Place> results;
    for (const Scope& branch : scopes_) {
      if (branch.outer != place.scope || branch.node != node || output >= std::ssize(branch.graph->outputs))
        continue;
      const Spot spot{branch.graph->outputs[output], place.spot.is_element, place.spot.index};
      if (number_at(branch, spot)) results.push_back({&branch, spot});
    }
    return results;
  }

  /// For an input of a loop's body: the inputs of the loop that have the same number.
  static std::vector<Place> arguments_like(Place place) {
    std::vector<Place> found;
    if (place.scope->outer == nullptr || place.number().is_constant()) return found;
    for (const ValueId input : place.scope->owner().inputs) {
      Place outer{place.scope->outer, {input, place.spot.is_element, 0}};
      for (; input != kNoValue && number_at(*outer.scope, outer.spot); ++outer.spot.index) {
        if (outer.number() == place.number()) found.push_back(outer);
      }
    }
    return found;
  }

  /// One source if it has the same number; otherwise enough of them to account for each symbol.
  std::vector<Place> followed_sources(Place place) {
    const std::optional<size_t> node = producer(place);
    std::vector<Place> all;
    if (!node) {
      all = arguments_like(place);
    } else if (place.scope->graph->nodes[*node].op == "If") {
      all = branch_results(place, *node);
    } else {
      for (const Spot spot : sources_of(*place.scope, *node, place.spot)) all.push_back({place.scope, spot});
    }
    const Expr number = place.number();
    if (number.is_constant()) {
      // Beside other sizes, a 1 is broadcast or is a factor that changes nothing.
      const auto found = std::find_if(all.begin(), all.end(), [&](const Place& source) {
        return (source.number() == 1) == (number == 1);
      });
      return all.empty() ? all : std::vector{found != all.end() ? *found : all[0]};
    }
    for (const Place& source : all) {
      if (source.number() == number) return {source};
    }
    std::set<sym::SymbolId> covered;
    std::erase_if(all, [&](const Place& source) { return !cover(covered, source.number()); });
    return all;
  }

  /// Adds an expression's symbols, and returns whether any was new.
  static bool cover(std::set<sym::SymbolId>& covered, Expr expr) {
    const size_t before = covered.size();
    for (const sym::SymbolId id : sym::symbols_of(expr)) covered.insert(id);
    return covered.size() > before;
  }

  void describe(Place place, std::span<const Place> sources, std::vector<Step>& steps) {
    const Scope& scope = *place.scope;
    const Value& value = scope.graph->values[place.spot.value];
    const std::optional<size_t> node = producer(place);
    Step step{.size = dim_text(place.number()), .tensor = value.name};
    (place.spot.is_element ? step.element : step.axis) = place.spot.index;
    if (node) step.node = scope.graph->nodes[*node].label;

    std::set<sym::SymbolId> covered;
    std::vector<std::string> sizes;
    for (const Place& source : sources) {
      cover(covered, source.number());
      sizes.push_back(dim_text(source.number()));
    }
    for (const sym::SymbolId id : sym::symbols_of(place.number())) {
      if (id < analysis_.symbols.input_count() || covered.contains(id)) continue;
      const ValueId rankless = node ? scope.rankless_input(*node) : kNoValue;
      const Loss loss = size_loss(scope, node, id);
      step.why = loss.why;
      step.advice = rankless == kNoValue ? loss.advice : "";
      steps.push_back(step);
      if (rankless != kNoValue) steps.push_back(trace_rank(&scope, rankless));
      return;
    }
    step.why = !sources.empty()         ? "from " + join(sizes, " and ")
               : node                   ? "set by the node's attributes or constant operands"
               : value.constant         ? "a constant"
               : scope.outer != nullptr ? "an input of the body of " + scope.owner().label
                                        : "an input of the model";
    steps.push_back(step);
  }

  Loss size_loss(const Scope& scope, std::optional<size_t> node, sym::SymbolId id) const {
    const compile::Symbol& symbol = analysis_.symbols[id];
    if (node && scope.facts->nodes[*node].blocked) return blocked_loss(scope, *node, "it");
    if (symbol.origin.kind == compile::Origin::Kind::element)
      return {symbol.why, "to know it at load, make that tensor a constant, or compute it from shapes alone"};
    return {symbol.bound ? text("{}, and is at most {}", symbol.why, dim_text(*symbol.bound)) : symbol.why,
            "no option can fix it; Lamina measures it as the model runs"};
  }

  const Analysis& analysis_;
  const std::deque<Scope>& scopes_;
  std::map<const Graph*, std::vector<std::optional<size_t>>> producers_;
};

[[noreturn]] void refuse_name(const Analysis& analysis, const std::string& tensor) {
  std::vector<std::string> names;
  for (const Entry& entry : named_tensors(analysis)) names.push_back(*entry.name);
  const std::vector<std::string> similar = similar_names(tensor, names);
  fail<InputError>("the model has no tensor named '{}' that can be computed; {}", tensor,
                   similar.empty() ? "`lamina shapes --all` lists them"
                                   : text("did you mean '{}'?", join(similar, "' or '")));
}

std::string steps_text(std::span<const Step> steps, const std::string& title) {
  Table table;
  Table advice;
  std::set<std::string> given;
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (!step.advice.empty() && given.insert(step.advice).second) advice.add({step.advice});
    if (index >= kMaxSteps / 2 && index + kMaxSteps / 2 < steps.size()) {
      if (index == kMaxSteps / 2)
        table.add({"...", text("{} more, listed by --json", steps.size() - kMaxSteps)});
      continue;
    }
    const std::string tensor = step.tensor.empty() ? "an unnamed tensor" : text("'{}'", step.tensor);
    table.add({step.size.empty() ? "unknown rank" : step.size,
               step.axis      ? text("axis {} of {}", *step.axis, tensor)
               : step.element ? text("element {} of {}", *step.element, tensor)
                              : tensor,
               step.node.empty() ? step.why : text("{}: {}", step.node, step.why)});
  }
  return table.section(title) + advice.section("What to do");
}

}  // namespace

Explanation explain(const Analysis& analysis, const std::string& name) {
  const std::vector<Entry> entries = named_tensors(analysis);
  const Entry* entry =
      formats::find_named(entries, name, [](const Entry& item) -> std::string_view { return *item.name; });
  const std::string& tensor = entry != nullptr ? *entry->name : name;
  const std::deque<Scope> scopes = scopes_of(analysis);
  for (const Scope& scope : scopes) {
    for (const auto& [value, producer] : scope.defined_values()) {
      if (tensor.empty() || scope.graph->values[value].name != tensor) continue;
      const Type& type = scope.type(value);
      Explanation result{tensor, &type};
      Tracer tracer(analysis, scopes);
      if (scope.lacks_rank(value)) result.rank.push_back(tracer.trace_rank(&scope, value));
      for (int axis = 0; type.shape && axis < std::ssize(*type.shape); ++axis) {
        result.dims.push_back(
            (*type.shape)[axis] == -1
                ? std::vector<Step>{{"?", tensor, axis, {}, {}, "it differs among the items"}}
                : tracer.trace_dim({&scope, {value, false, axis}}));
      }
      return result;
    }
  }
  refuse_name(analysis, tensor);
}

std::string explanation_text(const Explanation& explanation) {
  Table head;
  head.add(
      {explanation.tensor, std::string(name_of(explanation.type->dtype)), shape_text(*explanation.type)});
  std::string result = head.section("Tensor") + steps_text(explanation.rank, "Where the rank is lost");
  for (size_t axis = 0; axis < explanation.dims.size(); ++axis)
    result += steps_text(explanation.dims[axis], text("Axis {}", axis));
  return result;
}

}  // namespace lamina::report
