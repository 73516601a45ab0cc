#include <array>

#include "ops/control/families.h"
#include "ops/control/loop_rules.h"
#include "ops/control/tensors.h"
#include "symbolic/solve.h"

namespace lamina::ops::control {
namespace {

/// Carries values from trip to trip, and stacks the body's other results.
class Repeating : public DynamicOperator {
 protected:
  using Trips = std::vector<std::vector<Tensor>>;

  /// Moves a trip's results, from `first` on, to the arguments from `carried` on and to the stacks.
  void take_results(std::vector<Data>& results, size_t first, std::vector<Data>::iterator carried,
                    Trips& trips) const {
    std::move(results.begin() + static_cast<int64_t>(first),
              results.begin() + static_cast<int64_t>(first + carried_count_), carried);
    for (size_t index = 0; index < stacks_.size(); ++index)
      trips[index].push_back(tensor_in(results[first + carried_count_ + index]));
  }

  void write_outputs(const DynamicCall& call, std::vector<Data>::const_iterator carried,
                     const Trips& trips) const {
    std::copy_n(carried, std::min(carried_count_, call.outputs.size()), call.outputs.begin());
    for (size_t index = 0; index < stacks_.size(); ++index) {
      call.outputs[carried_count_ + index].tensor =
          trips[index].empty() ? LoopRules::empty_stack(stacks_[index], call.params)
                               : join_tensors(trips[index], stacks_[index].axis, true);
    }
  }

  void set_carried_outputs(Inference& node, LoopRules& rules, std::optional<Expr> trips) const {
    for (size_t index = 0; index < carried_count_; ++index) {
      if (node.has_output(index)) node.output(index) = rules.final_type(index, trips);
    }
  }

  size_t carried_count_ = 0;
  std::vector<LoopRules::Stack> stacks_;
};

class Loop final : public Repeating {
 public:
  void infer(Inference& node) override {
    has_limit_ = node.has_input(0);
    has_condition_ = node.has_input(1);
    const std::optional<Expr> limit = has_limit_ ? scalar_of(node, 0) : std::nullopt;
    const std::optional<Expr> starts = has_condition_ ? scalar_of(node, 1) : Expr(1);
    const std::vector<Type> inputs = input_types(node, 2);
    carried_count_ = inputs.size() - node.node().captures;

    LoopRules rules(node);
    Type trip = Type::tensor(DType::int64, declared_scalar(node, 0));
    trip.elements = std::make_shared<const Elements>(Elements{{rules.trip()}});
    trip_shape_ = *static_dims(*trip.shape);
    go_on_ = tensor_of_ints(DType::boolean, *static_dims(declared_scalar(node, 1)), Dims{1});
    const Expr within_limit =
        limit && !sym::proven(sym::less_equal(*limit, 0)) ? sym::less(rules.trip(), *limit) : 1;
    rules.solve(std::array{trip, Type::of(go_on_)}, std::span(inputs).first(carried_count_),
                std::span(inputs).subspan(carried_count_), 1, within_limit);

    std::optional<Expr> trips;
    const std::optional<Elements> goes_on = elements_of(rules.body_output(0));
    if (starts && (limit || !has_limit_)) {
      const Expr enters = sym::logical_and(*starts, limit ? sym::less(0, *limit) : 1);
      if (node.surroundings().is_from_input_sizes(enters)) rules.require_body_rules(enters);
      if (goes_on && goes_on->size() == 1)
        trips = count_trips(node, rules, goes_on->front().numerator, limit);
      if (trips) trips = sym::select(*starts, *trips, 0);
    }

    const auto stacked_trips = [&] {
      const std::optional<Expr> most = limit ? std::optional(sym::max(*limit, 0)) : std::nullopt;
      if (!trips) trips = node.surroundings().new_size("the number of trips depends on data", 0, most);
      return *trips;
    };
    for (size_t index = carried_count_; index < node.output_count(); ++index) {
      node.output(index) = rules.stacked_type(index, 0, stacked_trips, stacks_);
    }
    set_carried_outputs(node, rules, trips);
  }

  void run(const DynamicCall& call) const override {
    const int64_t limit = has_limit_ ? scalar_in(call.inputs[0]) : INT64_MAX;
    bool goes_on = !has_condition_ || scalar_in(call.inputs[1]) != 0;
    std::vector<Data> arguments(call.inputs.begin(), call.inputs.end());
    arguments[1] = {go_on_};
    Trips trips(stacks_.size());
    for (int64_t trip = 0; trip < limit && goes_on; ++trip) {
      if (trip == kMostTrips) fail<InputError>("it has not ended after {} trips", trip);
      arguments[0] = {tensor_of_ints(DType::int64, trip_shape_, {&trip, 1})};
      std::vector<Data> results = call.subgraphs.call(0, arguments);
      goes_on = scalar_in(results[0]) != 0;
      take_results(results, 1, arguments.begin() + 2, trips);
    }
    write_outputs(call, arguments.begin() + 2, trips);
  }

 private:
  /// The trip number and the condition are scalars, unless the body declares them as lists of one.
  static Shape declared_scalar(const Inference& node, size_t input) {
    const Node& loop = node.node();
    if (loop.subgraphs.size() != 1 || loop.subgraphs[0]->inputs.size() < 2)
      fail<ModelError>("its body has too few inputs");
    const auto& declared = loop.subgraphs[0]->values[loop.subgraphs[0]->inputs[input]].declared.shape;
    return declared && !declared->empty() ? Shape{Expr(1)} : Shape{};
  }

  /// For a loop that starts: how many trips it makes, if `goes_on` is constant or compares a counter.
  static std::optional<Expr> count_trips(Inference& node, const LoopRules& rules, Expr goes_on,
                                         std::optional<Expr> limit) {
    std::optional<Expr> trips;
    if (sym::refuted(goes_on)) {
      trips = 1;
    } else if (!sym::proven(goes_on)) {
      const std::optional<Expr> end =
          sym::first_failing(node.surroundings().context(), goes_on, *sym::as_symbol(rules.trip()));
      if (!end || rules.locals().occur_in(*end)) return std::nullopt;
      trips = sym::max(*end, 0) + 1;
    }
    // Exporters write "no limit" as the largest integer.
    if (!limit || (trips && *limit == INT64_MAX)) return trips;
    return trips ? sym::min(*trips, sym::max(*limit, 0)) : sym::max(*limit, 0);
  }

  bool has_limit_ = false;
  bool has_condition_ = false;
  Dims trip_shape_;
  Tensor go_on_;
};

class Scan final : public Repeating {
 public:
  void infer(Inference& node) override {
    const std::vector<Type> inputs = input_types(node, 0);
    const int64_t own = std::ssize(inputs) - node.node().captures;
    const int64_t scanned = node.attributes().get_int("num_scan_inputs");
    if (scanned < 1 || scanned > own)
      fail<ModelError>("num_scan_inputs is {}, but it has {} inputs", scanned, own);
    carried_count_ = static_cast<size_t>(own - scanned);
    const size_t stacked = node.output_count() - std::min(node.output_count(), carried_count_);
    input_axes_ = list(node, "scan_input_axes", scanned);
    input_reversed_ = list(node, "scan_input_directions", scanned);
    output_reversed_ = list(node, "scan_output_directions", stacked);
    const std::vector<int64_t> output_axes = list(node, "scan_output_axes", stacked);

    std::vector<Type> after(inputs.begin() + static_cast<int64_t>(carried_count_), inputs.end());
    Expr length;
    for (size_t index = 0; index < input_axes_.size(); ++index) {
      Shape shape = node.shape(carried_count_ + index);
      const int64_t axis = input_axes_[index] =
          Inference::axis(input_axes_[index], static_cast<int>(shape.size()));
      if (index == 0) length = shape[axis];
      node.require(sym::equal(shape[axis], length), "the scanned inputs must have one length");
      shape.erase(shape.begin() + axis);
      after[index] = Type::tensor(after[index].dtype, std::move(shape));
    }

    LoopRules rules(node);
    rules.solve({}, std::span(inputs).first(carried_count_), after, 0, 1);
    rules.require_body_rules(sym::less(0, length));
    for (size_t index = 0; index < stacked; ++index) {
      node.output(carried_count_ + index) = rules.stacked_type(
          carried_count_ + index, output_axes[index], [&] { return length; }, stacks_);
    }
    set_carried_outputs(node, rules, length);
  }

  void run(const DynamicCall& call) const override {
    const int64_t length = call.inputs[carried_count_].tensor.shape()[input_axes_[0]];
    if (length > kMostTrips)
      fail<InputError>("it would make {} trips, but the limit is {}", length, kMostTrips);
    std::vector<Data> arguments(call.inputs.begin(), call.inputs.end());
    Trips trips(stacks_.size());
    for (int64_t trip = 0; trip < length; ++trip) {
      for (size_t index = 0; index < input_axes_.size(); ++index) {
        const int64_t at = input_reversed_[index] != 0 ? length - 1 - trip : trip;
        arguments[carried_count_ + index] = {take(call.inputs[carried_count_ + index].tensor,
                                                  static_cast<int>(input_axes_[index]), {at, at + 1}, false)};
      }
      std::vector<Data> results = call.subgraphs.call(0, arguments);
      take_results(results, 0, arguments.begin(), trips);
    }
    for (size_t index = 0; index < trips.size(); ++index) {
      if (output_reversed_[index] != 0) std::reverse(trips[index].begin(), trips[index].end());
    }
    write_outputs(call, arguments.begin(), trips);
  }

 private:
  static std::vector<int64_t> list(const Inference& node, std::string_view name, size_t count) {
    std::vector<int64_t> values = node.attributes().get_ints(name);
    if (values.empty()) values.resize(count);
    if (values.size() < count) fail<ModelError>("{} has {} entries, not {}", name, values.size(), count);
    values.resize(count);
    return values;
  }

  std::vector<int64_t> input_axes_;
  std::vector<int64_t> input_reversed_;
  std::vector<int64_t> output_reversed_;
};

class SequenceMap final : public DynamicOperator {
 public:
  void infer(Inference& node) override {
    std::vector<Type> arguments = input_types(node, 0);
    if (!arguments[0].sequence) fail<ModelError>("input 0 must be a sequence");
    const Expr length = arguments[0].sequence->length;
    const Locals locals(node);
    for (size_t index = 0; index + node.node().captures < arguments.size(); ++index) {
      if (!arguments[index].sequence) continue;
      node.require(sym::equal(arguments[index].sequence->length, length),
                   "the sequences must have one length");
      arguments[index] = unpacked(node, arguments[index]);
      mapped_.push_back(index);
    }
    const Surroundings::SubgraphResult body = node.surroundings().infer_subgraph(0, arguments);
    if (!body.failure.empty()) throw ModelError(body.failure);
    if (body.outputs.size() < node.output_count()) fail<ModelError>("its body has too few outputs");
    for (size_t index = 0; index < node.output_count(); ++index) {
      node.output(index) =
          sequence_of(body.outputs[index].dtype, locals.hide(body.outputs[index].shape), length);
    }
  }

  void run(const DynamicCall& call) const override {
    std::vector<Data> arguments(call.inputs.begin(), call.inputs.end());
    std::vector<std::vector<Tensor>> outputs(call.outputs.size());
    for (size_t item = 0; item < sequence_in(call.inputs[0]).size(); ++item) {
      for (const size_t index : mapped_) arguments[index] = {sequence_in(call.inputs[index]).at(item)};
      const std::vector<Data> results = call.subgraphs.call(0, arguments);
      for (size_t index = 0; index < outputs.size(); ++index)
        outputs[index].push_back(tensor_in(results[index]));
    }
    for (size_t index = 0; index < outputs.size(); ++index)
      call.outputs[index] = sequence_data(std::move(outputs[index]));
  }

 private:
  std::vector<size_t> mapped_;
};

}  // namespace

void register_loops(Registry& registry) {
  registry.add<Loop>("Loop", {2, Arity::kMany, Arity::kMany});
  registry.add<Scan>("Scan", {1, Arity::kMany, Arity::kMany});
  registry.add<SequenceMap>("SequenceMap", {1, Arity::kMany, Arity::kMany});
}

}  // namespace lamina::ops::control
