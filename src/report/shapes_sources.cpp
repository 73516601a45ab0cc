// Equal numbers say little about where a dim comes from: a Conv from 64 channels to 64 takes its own from the
// weights. So the node's shape rule is applied again, with a new symbol for each number of its inputs.
#include "report/shapes_sources.h"

#include "ops/registry.h"

namespace lamina::report {
namespace {

std::optional<Expr> number_in(const Type& type, Spot spot) {
  if (!spot.is_element) {
    if (!type.shape || spot.index >= std::ssize(*type.shape)) return {};
    return (*type.shape)[spot.index];
  }
  const std::optional<Elements> elements = elements_of(type);
  if (!elements || spot.index >= std::ssize(*elements)) return {};
  return (*elements)[spot.index].numerator;
}

/// Which inputs have symbols even for their constant numbers. A rule may need some, such as axes, as they
/// are.
enum class Opened : std::uint8_t { all, unconsumed, first, none };

/// One application of a node's rules, in a context of its own that learns nothing.
class Probe final : public ops::Surroundings {
 public:
  Probe(const Scope& scope, size_t node, Opened opened)
      : scope_(scope), node_(scope.graph->nodes[node]), facts_(scope.facts->nodes[node]), opened_(opened) {}

  bool is_open(size_t input) const {
    return opened_ == Opened::all || (opened_ == Opened::unconsumed && !is_consumed(input)) ||
           (opened_ == Opened::first && input == 0);
  }

  /// Absent if the rules cannot work with so many symbols.
  std::optional<std::vector<Spot>> sources(Spot result) {
    const ops::Definition* definition = ops::registry().find(node_.op);
    if (definition == nullptr || !node_.subgraphs.empty()) return {};
    std::vector<Type> types(node_.inputs.size());
    std::vector<const Type*> inputs(types.size());
    for (size_t index = 0; index < types.size(); ++index) {
      if (node_.inputs[index] == kNoValue) continue;
      if (!scope_.type(node_.inputs[index]).is_tensor()) return {};
      inputs[index] = &(types[index] = stand_in(index, result.is_element));
    }
    const auto output =
        std::find(node_.outputs.begin(), node_.outputs.end(), result.value) - node_.outputs.begin();
    Type type;
    try {
      ops::Inference::Result inferred = ops::Inference(node_, inputs, *this).apply(*definition->make());
      if (inferred.blocked && !facts_.blocked) return {};
      type = std::move(inferred.outputs[output]);
    } catch (const Error&) {
      return {};
    }
    const std::optional<Expr> number = number_in(type, result);
    if (!number || !type.shape || type.shape->size() != scope_.type(result.value).shape->size()) return {};
    std::vector<Spot> found;
    for (const sym::SymbolId id : sym::symbols_of(*number)) {
      if (id < std::ssize(spots_)) found.push_back(spots_[id]);
    }
    return found;
  }

  sym::Context& context() override { return context_; }
  void require(Expr /*condition*/, std::string_view /*why*/) override {}
  bool assume(Expr condition, std::string_view /*why*/) override { return !sym::refuted(condition); }
  Expr new_size(std::string_view /*why*/, int64_t min, std::optional<Expr> /*max*/) override {
    return context_.new_symbol("size", {.min = min});
  }
  bool is_from_input_sizes(Expr /*expr*/) const override { return true; }
  SubgraphResult infer_subgraph(size_t /*index*/, std::span<const Type> /*inputs*/,
                                Expr /*condition*/) override {
    return {.failure = "subgraphs are not probed"};
  }

 private:
  bool is_consumed(size_t input) const { return input < 32 && ((facts_.consumed >> input) & 1) != 0; }

  Expr symbol_for(Spot spot, Expr actual, bool open) {
    // 0 and -1 are more often markers, as in a Reshape, than sizes.
    if (actual.is_constant() && (!open || actual.value() <= 0)) return actual;
    spots_.push_back(spot);
    const bool is_size = !spot.is_element || sym::range_of(actual).min >= 0;
    return context_.new_symbol("number", {.min = is_size ? 1 : sym::Range::kNoMin});
  }

  Type stand_in(size_t input, bool for_element) {
    const ValueId value = node_.inputs[input];
    const Type& actual = scope_.type(value);
    const bool open = is_open(input);
    if (actual.constant && (!open || (is_consumed(input) && is_float(actual.dtype)))) return actual;
    Type type{actual.dtype, actual.shape};
    std::optional<Elements> elements = for_element || is_consumed(input) ? elements_of(actual) : std::nullopt;
    for (int index = 0; elements && index < std::ssize(*elements); ++index) {
      Element& element = (*elements)[index];
      element.numerator = symbol_for({value, true, index}, element.numerator, open);
      if (!element.denominator.is_constant()) element.denominator = 1;
    }
    if (elements) type.elements = std::make_shared<const Elements>(*std::move(elements));
    for (int axis = 0; !type.elements && type.shape && axis < std::ssize(*type.shape); ++axis)
      (*type.shape)[axis] = symbol_for({value, false, axis}, (*type.shape)[axis], open);
    return type;
  }

  const Scope& scope_;
  const Node& node_;
  const compile::NodeFacts& facts_;
  Opened opened_;
  sym::Context context_;
  std::vector<Spot> spots_;  ///< By symbol.
};

/// Adds the numbers of a value that equal `wanted` or share a symbol with it.
void add_similar(const Scope& scope, ValueId value, bool elements, Expr wanted, std::vector<Spot>& found) {
  if (value == kNoValue) return;
  const std::vector<sym::SymbolId> symbols = sym::symbols_of(wanted);
  for (Spot spot{value, elements, 0}; const std::optional<Expr> number = number_at(scope, spot);
       ++spot.index) {
    const std::vector<sym::SymbolId> own = sym::symbols_of(*number);
    if (*number == wanted ||
        std::find_first_of(own.begin(), own.end(), symbols.begin(), symbols.end()) != own.end())
      found.push_back(spot);
  }
}

}  // namespace

std::optional<Expr> number_at(const Scope& scope, Spot spot) {
  return number_in(scope.type(spot.value), spot);
}

std::vector<Spot> sources_of(const Scope& scope, size_t node, Spot result) {
  const ValueIds& inputs = scope.graph->nodes[node].inputs;
  const Expr wanted = number_at(scope, result).value_or(0);
  std::vector<Spot> found;
  for (const Opened opened : {Opened::all, Opened::unconsumed, Opened::first, Opened::none}) {
    Probe probe(scope, node, opened);
    const std::optional<std::vector<Spot>> sources = probe.sources(result);
    if (sources && !sources->empty()) return *sources;
    if (!sources && opened != Opened::none) continue;
    // What the rules could not show is matched by its number.
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (wanted.is_constant() && (probe.is_open(index) || (sources && opened < Opened::first))) continue;
      add_similar(scope, inputs[index], result.is_element, wanted, found);
      if (!wanted.is_constant()) add_similar(scope, inputs[index], !result.is_element, wanted, found);
    }
    break;
  }
  return found;
}

}  // namespace lamina::report
