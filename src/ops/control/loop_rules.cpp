#include "ops/control/loop_rules.h"

namespace lamina::ops::control {
namespace {

/// Longer carried lists are data, not sizes.
constexpr size_t kMaxCarriedElements = 64;

/// Keeps of a type only what can be followed from trip to trip.
Type carried_form(const Type& type) {
  Type form{.dtype = type.dtype, .shape = type.shape, .present = type.present};
  if (type.sequence)
    form.sequence = std::make_shared<const Type::Sequence>(Type::Sequence{type.sequence->length});
  if (!type.is_tensor() || is_float(type.dtype)) return form;
  if (std::optional<Elements> elements = elements_of(type);
      elements && elements->size() <= kMaxCarriedElements) {
    form.elements = std::make_shared<const Elements>(*std::move(elements));
  }
  return form;
}

/// What `type` has at each position of `form`: presence, length or dims, and then elements.
std::vector<Expr> read_positions(const Type& form, const Type& type) {
  std::vector<Expr> values;
  if (form.present) values.push_back(type.present.value_or(1));
  if (form.sequence) values.push_back(type.sequence ? type.sequence->length : 0);
  if (form.is_tensor() && form.shape) values.insert(values.end(), type.shape->begin(), type.shape->end());
  if (!form.elements) return values;
  const Elements elements = *elements_of(type);
  for (const Element& element : elements) values.push_back(element.numerator);
  return values;
}

Type with_positions(Type form, std::span<const Expr> values) {
  auto next = values.begin();
  if (form.present) form.present = *next++;
  if (form.sequence) form.sequence = std::make_shared<const Type::Sequence>(Type::Sequence{*next++});
  if (form.is_tensor() && form.shape) {
    for (Expr& dim : *form.shape) dim = *next++;
  }
  if (!form.elements) return form;
  Elements elements;
  for (; next != values.end(); ++next) elements.push_back({*next});
  form.elements = std::make_shared<const Elements>(std::move(elements));
  return form;
}

}  // namespace

LoopRules::LoopRules(Inference& node)
    : node_(node),
      locals_(node),
      trip_(node.surroundings().new_size("it is the number of the trip", 0, kMostTrips - 1)) {}

LoopRules::Carried LoopRules::start(Type form, const Type& entry) const {
  Carried carried{std::move(form), {}};
  const std::vector<Expr> values = read_positions(carried.form, entry);
  const size_t sizes = values.size() - (carried.form.elements ? carried.form.elements->size() : 0);
  for (const Expr value : values)
    carried.positions.push_back({value, value, carried.positions.size() < sizes});
  return carried;
}

void LoopRules::infer_body(std::span<const Type> before, std::span<const Type> after, Expr condition) {
  std::vector<Type> arguments(before.begin(), before.end());
  for (const Carried& carried : carried_) {
    std::vector<Expr> states;
    for (const Position& position : carried.positions) states.push_back(position.state);
    arguments.push_back(with_positions(carried.form, states));
  }
  arguments.insert(arguments.end(), after.begin(), after.end());
  body_ = node_.surroundings().infer_subgraph(0, arguments, condition);
  if (!body_.failure.empty()) throw ModelError(body_.failure);
  if (body_.outputs.size() < first_carried_ + std::max(carried_.size(), node_.output_count())) {
    fail<ModelError>("its body has too few outputs");
  }
}

bool LoopRules::generalize_form(Type& form, const Type& in, const Type& out) const {
  const Type old = form;
  form.dtype = common_dtype(form.dtype, out.dtype);
  if (out.present && !form.present) form.present = 1;
  if (out.sequence && !form.sequence) form.sequence = std::make_shared<const Type::Sequence>();
  if (form.is_tensor()) {
    if (form.shape && (!out.shape || out.shape->size() != form.shape->size())) form.shape.reset();
    if (!form.shape || !elements_of(out) || out.shape != in.shape) form.elements.reset();
  } else if (!holds_nothing(out)) {
    form.elements.reset();
    const std::optional<Shape> common = common_shape(in.shape, out.shape);
    if (holds_nothing(in) && !form.shape) {
      // Adopted once: the next trip starts with something in it.
      form.shape = locals_.hide(out.shape);
    } else if (!common) {
      form.shape.reset();
    } else {
      for (size_t axis = 0; axis < common->size(); ++axis) {
        if ((*common)[axis] == kVaries) (*form.shape)[axis] = kVaries;
      }
    }
  }
  return form.dtype != old.dtype || form.shape != old.shape || form.elements != old.elements ||
         form.sequence != old.sequence || form.present != old.present;
}

bool LoopRules::widen(Carried& carried, const Type& in, const Type& out) {
  const std::vector<Expr> before = read_positions(carried.form, in);
  const std::vector<Expr> after = read_positions(carried.form, out);
  bool widened = false;
  for (size_t index = 0; index < before.size(); ++index) {
    Position& position = carried.positions[index];
    const Expr step = after[index] - before[index];
    if (position.is_guess ? step == *position.step : position.changes || step == 0) continue;
    // A guess that the next round confirms holds by induction. Unlike a free symbol, it bounds an int32
    // counter.
    position.is_guess = !position.changes && !locals_.occur_in(step);
    position.step = position.is_guess ? std::optional(step) : std::nullopt;
    position.state = position.is_guess
                         ? position.entry + trip_ * step
                         : node_.surroundings().new_size("it changes from trip to trip",
                                                         position.is_size ? 0 : sym::Range::kNoMin);
    position.changes = widened = true;
  }
  return widened;
}

bool LoopRules::find_steps(Carried& carried, const Type& in, const Type& out) {
  const std::vector<Expr> before = read_positions(carried.form, in);
  const std::vector<Expr> after = read_positions(carried.form, out);
  bool found = false;
  for (size_t index = 0; index < before.size(); ++index) {
    Position& position = carried.positions[index];
    if (!position.changes || position.step || locals_.occur_in(after[index] - before[index])) continue;
    position.step = after[index] - before[index];
    position.state = position.entry + trip_ * *position.step;
    found = true;
  }
  return found;
}

void LoopRules::solve(std::span<const Type> before, std::span<const Type> entry, std::span<const Type> after,
                      size_t first_carried, Expr condition) {
  first_carried_ = first_carried;
  for (const Type& type : entry) carried_.push_back(start(carried_form(type), type));
  const auto in = [&](size_t index) -> const Type& { return body_.inputs[before.size() + index]; };
  const auto out = [&](size_t index) -> const Type& { return body_.outputs[first_carried + index]; };

  // A form only loses detail, and a position of it widens at most twice, so this ends. Steps are sought only
  // at a fixed point, and the body is inferred with them to the next.
  for (bool has_steps = false;;) {
    infer_body(before, after, condition);
    bool changed = false;
    for (size_t index = 0; index < carried_.size(); ++index) {
      Type form = carried_[index].form;
      if (generalize_form(form, in(index), out(index))) {
        carried_[index] = start(std::move(form), entry[index]);
        changed = true;
        if (carried_[index].form.is_tensor()) continue;
        // A container that was empty must not look so again, or it would adopt a shape twice.
        for (Position& position : carried_[index].positions) {
          position.state = node_.surroundings().new_size("it changes from trip to trip");
          position.changes = true;
        }
      } else {
        changed |= widen(carried_[index], in(index), out(index));
      }
    }
    if (changed) continue;
    if (has_steps) return;
    for (size_t index = 0; index < carried_.size(); ++index)
      has_steps |= find_steps(carried_[index], in(index), out(index));
    if (!has_steps) return;
  }
}

void LoopRules::require_body_rules(Expr enters) {
  for (const auto& [condition, why] : body_.rules) {
    if (!locals_.occur_in(condition))
      node_.require(sym::logical_or(sym::logical_not(enters), condition), why);
  }
}

std::optional<Expr> LoopRules::final_value(const Position& position, Expr out, std::optional<Expr> trips) {
  if (!position.changes) return position.entry;
  if (!trips) return std::nullopt;
  if (position.step) return position.entry + *trips * *position.step;
  sym::Context& context = node_.surroundings().context();
  const sym::SymbolId trip = *sym::as_symbol(trip_);
  if (sym::latest_symbol(out) > trip) return std::nullopt;
  return sym::select(sym::less(0, *trips), context.substitute(out, trip, *trips - 1), position.entry);
}

Type LoopRules::final_type(size_t index, std::optional<Expr> trips) {
  Type form = carried_[index].form;
  const std::vector<Expr> after = read_positions(form, body_.outputs[first_carried_ + index]);
  std::vector<Expr> values;
  for (const Position& position : carried_[index].positions) {
    std::optional<Expr> value = final_value(position, after[values.size()], trips);
    if (!value && position.is_size) value = node_.surroundings().new_size("it changes from trip to trip");
    if (!value) form.elements.reset();
    values.push_back(value.value_or(0));
  }
  return with_positions(std::move(form), values);
}

Type LoopRules::stacked_type(size_t index, int64_t axis, FunctionRef<Expr()> trips,
                             std::vector<Stack>& stacks) {
  const Type& item = body_.outputs[first_carried_ + index];
  if (!item.is_tensor()) fail<ModelError>("a scan output must be a tensor");
  const size_t first_param = stacks.empty() ? 0 : stacks.back().first_param + stacks.back().rank;
  if (!item.shape || !node_.has_output(index)) {
    stacks.push_back({item.dtype, axis, first_param, 0});
    return {.dtype = item.dtype};
  }
  Shape shape;
  for (const Expr dim : *item.shape) {
    // The formula holds where the body runs, and must be some valid size where it does not.
    const bool is_known = !locals_.occur_in(dim);
    shape.push_back(is_known ? sym::max(dim, 0)
                             : node_.surroundings().new_size("it is decided inside the loop"));
    node_.add_param(is_known ? shape.back() : 0);
  }
  stacks.push_back(
      {item.dtype, Inference::axis(axis, static_cast<int>(shape.size()) + 1), first_param, shape.size()});
  shape.insert(shape.begin() + stacks.back().axis, trips());
  if (shape.size() > kMaxRank)
    fail<UnsupportedError>("rank {} is above the limit of {}", shape.size(), kMaxRank);
  return Type::tensor(item.dtype, std::move(shape));
}

Tensor LoopRules::empty_stack(const Stack& stack, DimSpan params) {
  if (stack.dtype == DType::undefined)
    fail<UnsupportedError>("it makes no trip, so the type of its result is unknown");
  std::vector<int64_t> shape = to_vector(params.subspan(stack.first_param, stack.rank));
  shape.insert(shape.begin() + std::clamp<int64_t>(stack.axis, 0, std::ssize(shape)), 0);
  return {stack.dtype, std::move(shape)};
}

}  // namespace lamina::ops::control
