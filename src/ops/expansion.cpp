#include "ops/expansion.h"

#include <deque>

#include "ops/builder.h"
#include "ops/control/types.h"
#include "ops/inference.h"
#include "ops/named_elements.h"
#include "ops/registry.h"

namespace lamina::ops {
namespace {

using Need = Blocked::Need;

void check_rank(const Shape& shape, int rank, std::string_view name) {
  if (std::ssize(shape) != rank)
    fail<ModelError>("'{}' must have rank {}, but its shape is {}", name, rank, shape_text(shape));
}

/// Follows a recipe for its types alone. Value i is the node's input i, and the recipe's own come after.
class Rehearsal final : public Expander {
 public:
  explicit Rehearsal(Inference& node) : node_(node), locals_(node) {
    for (size_t index = 0; index < node.input_count(); ++index)
      values_.push_back({node.has_input(index) ? node.input(index) : Type(), {}});
  }

  /// Returns the answers to `assume`.
  std::vector<bool> run(Expansion::Recipe recipe) {
    try {
      recipe(*this);
    } catch (const Blocked& blocked) {
      if (!blocked_) blocked_ = blocked;
    }
    if (blocked_) throw Blocked(*blocked_);
    return granted_;
  }

  const Node& node() const override { return node_.node(); }
  ValueId input(size_t index) const override {
    return node_.has_input(index) ? static_cast<ValueId>(index) : kNoValue;
  }
  void runs_only_if(bool supported, std::string_view what) override { node_.runs_only_if(supported, what); }

  void require(Expr condition, std::string_view why) override {
    LAMINA_ASSERT(blocked_ || !locals_.occur_in(condition));
    node_.require(condition, why);
  }

  bool assume(Expr condition, std::string_view why) override {
    granted_.push_back(!locals_.occur_in(condition) && node_.assume(condition, why));
    return granted_.back();
  }

  const Type& type(ValueId value) const override {
    if (value == kNoValue) fail<ModelError>("an input is missing");
    return values_[value].type;
  }

  /// The lowering makes symbols of its own, so only those that can be read from the output's dims may stay.
  void set_output(size_t index, ValueId value) override {
    if (index >= output_count()) return;
    Type result = type(value);
    const auto is_local = [&](const Element& x) {
      return locals_.occur_in(x.numerator) || locals_.occur_in(x.denominator);
    };
    if (result.elements && std::ranges::any_of(*result.elements, is_local)) result.elements.reset();
    if (result.extremes && is_local({result.extremes->min, result.extremes->max})) result.extremes.reset();
    if (!result.is_tensor()) fail<ModelError>("an input is not a tensor");
    for (size_t axis = 0; result.shape && axis < result.shape->size(); ++axis) {
      Expr& dim = (*result.shape)[axis];
      if (locals_.occur_in(dim) && !sym::as_symbol(dim))
        dim = node_.surroundings().new_size("it depends on data");
    }
    node_.output(index) = std::move(result);
  }

  ValueId with_rank(ValueId value, int rank, std::string_view name) override {
    if (type(value).shape || !type(value).is_tensor()) {
      check_rank(shape(value), rank, name);
      return value;
    }
    if (!blocked_) blocked_ = cause(value, Need::rank);
    Shape dims;
    for (int axis = 0; axis < rank; ++axis)
      dims.push_back(node_.surroundings().new_size("an input's rank is unknown"));
    return add(Type::tensor(type(value).dtype, dims), {value});
  }

  ValueIds add_node(std::string op, ValueIds inputs, Attributes attributes, size_t output_count) override {
    const Definition* definition = registry().find(op);
    LAMINA_ASSERT(definition != nullptr);
    const Node inner{std::move(op), node().label, inputs, ValueIds(output_count, 0), std::move(attributes)};
    SmallVector<const Type*> types;
    for (const ValueId value : inputs) types.push_back(value == kNoValue ? nullptr : &refreshed(value));
    Inference::Result result = Inference(inner, types, node_.surroundings()).apply(*definition->make());

    if (result.blocked && !blocked_) blocked_ = cause(inputs[result.blocked->input], result.blocked->need);
    // 16-bit floats run wherever float32 does, which shows when the node is lowered.
    if (std::ranges::none_of(types, [](const Type* type) { return type != nullptr && is_half(type->dtype); }))
      node_.runs_only_if(result.unsupported.empty(), result.unsupported);
    ValueIds outputs;
    for (Type& output : result.outputs) outputs.push_back(add(std::move(output), inputs));
    return outputs;
  }

  ValueId constant(Tensor tensor) override { return add(Type::of(std::move(tensor)), {}); }

  ValueId list(const Shape& elements) override {
    if (const std::optional<Dims> numbers = static_dims(elements)) return constant(int_list(*numbers));
    return add(list_type(elements), {});
  }

 private:
  struct Made {
    Type type;
    ValueIds from;
  };

  [[noreturn]] void wait_for(ValueId value, Lack lack) const override {
    throw blocked_ ? *blocked_
                   : cause(value, lack == Lack::rank   ? Need::rank
                                  : lack == Lack::dims ? Need::dims
                                                       : Need::value);
  }
  [[noreturn]] void wait_for(Expr size) const override { throw blocked_ ? *blocked_ : cause(size); }

  /// As the analyzer does, gives a symbol to each element of a short list of integers.
  ValueId add(Type type, ValueIds from) {
    if (const std::optional<int> count = unnamed_elements(type); count && !blocked_) {
      Elements elements(static_cast<size_t>(*count));
      for (Element& element : elements)
        element.numerator = node_.surroundings().new_size("it depends on data", sym::Range::kNoMin);
      type.elements = std::make_shared<const Elements>(std::move(elements));
    }
    values_.push_back({std::move(type), std::move(from)});
    return static_cast<ValueId>(values_.size() - 1);
  }

  const Type& refreshed(ValueId value) {
    Type& known = values_[value].type;
    if (!known.constant)
      known = map_expressions(known, [&](Expr expr) { return node_.surroundings().context().refresh(expr); });
    return known;
  }

  /// What must be known of the node's inputs for this to be known of a value.
  Blocked cause(ValueId value, Need need) const {
    if (value < std::ssize(node().inputs)) return {static_cast<size_t>(value), need};
    const Type& known = type(value);
    Shape open = need == Need::dims ? known.shape.value_or(Shape()) : Shape();
    for (size_t index = 0; need == Need::value && known.elements && index < known.elements->size(); ++index)
      open.push_back((*known.elements)[index].numerator);
    for (const Expr size : open) {
      if (!size.is_constant() && !locals_.occur_in(size)) return cause(size);
    }
    const ValueIds& from = values_[value].from;
    const auto is_unranked = [&](ValueId source) {
      return source != kNoValue && (!type(source).shape || type(source).dtype == DType::undefined);
    };
    if (const auto found = std::ranges::find_if(from, is_unranked); found != from.end())
      return cause(*found, Need::rank);
    const auto is_open = [&](ValueId source) { return source != kNoValue && !type(source).constant; };
    if (const auto found = std::ranges::find_if(from, is_open); found != from.end())
      return cause(*found, Need::value);
    fail<UnsupportedError>("Lamina cannot work out its shapes");
  }

  Blocked cause(Expr size) const {
    const std::vector<sym::SymbolId> wanted = sym::symbols_of(size);
    const auto shares = [&](Expr expr) {
      const std::vector<sym::SymbolId> own = sym::symbols_of(expr);
      return std::find_first_of(own.begin(), own.end(), wanted.begin(), wanted.end()) != own.end();
    };
    for (size_t index = 0; index < input_count(); ++index) {
      const Type& known = values_[index].type;
      if (known.elements && std::ranges::any_of(*known.elements, shares, &Element::numerator))
        return {index, Need::value};
      if (known.shape && std::ranges::any_of(*known.shape, shares)) return {index, Need::dims};
    }
    fail<UnsupportedError>("Lamina cannot work out its shapes");
  }

  Inference& node_;
  control::Locals locals_;
  std::deque<Made> values_;
  std::optional<Blocked> blocked_;
  std::vector<bool> granted_;
};

/// Follows a recipe that has been rehearsed, and adds its nodes to the graph.
class Lowering final : public Expander {
 public:
  Lowering(Builder& builder, const std::vector<bool>& granted) : builder_(builder), granted_(granted) {}

  const Node& node() const override { return builder_.node(); }
  ValueId input(size_t index) const override { return builder_.input(index); }
  void set_output(size_t index, ValueId value) override { builder_.replace_output(index, value); }
  void require(Expr /*condition*/, std::string_view /*why*/) override {}
  bool assume(Expr /*condition*/, std::string_view /*why*/) override { return granted_.at(asked_++); }
  void runs_only_if(bool /*supported*/, std::string_view /*what*/) override {}
  const Type& type(ValueId value) const override { return builder_.type(value); }
  ValueId with_rank(ValueId value, int /*rank*/, std::string_view /*name*/) override { return value; }

  ValueIds add_node(std::string op, ValueIds inputs, Attributes attributes, size_t output_count) override {
    return builder_.add_node(std::move(op), std::move(inputs), std::move(attributes), output_count);
  }
  ValueId constant(Tensor tensor) override { return builder_.constant(std::move(tensor)); }
  ValueId list(const Shape& elements) override { return builder_.ints(elements); }

 private:
  [[noreturn]] void wait_for(ValueId /*value*/, Lack /*lack*/) const override { wait_for(Expr()); }
  [[noreturn]] void wait_for(Expr /*size*/) const override {
    fail<UnsupportedError>("{}: Lamina cannot work out its shapes", node().label);
  }

  Builder& builder_;
  const std::vector<bool>& granted_;
  size_t asked_ = 0;
};

}  // namespace

void Expansion::infer(Inference& node) { granted_ = Rehearsal(node).run(recipe_); }

bool Expansion::lower(Builder& builder) const {
  Lowering lowering(builder, granted_);
  recipe_(lowering);
  return true;
}

}  // namespace lamina::ops
