#include "ops/tensorflow/terms.h"

namespace lamina::ops::tensorflow {

Term Term::Operand::beside(const Term& other) const {
  return value_ == kNoValue ? other.number(number_) : other.with(value_);
}

Term Term::apply(std::string_view op, Attributes attributes) const {
  return with((*expander_)(std::string(op), {value_}, std::move(attributes)));
}

Term Term::apply(std::string_view op, Operand other, Attributes attributes) const {
  return with((*expander_)(std::string(op), {value_, other.beside(*this).id()}, std::move(attributes)));
}

Term Term::limit(bool highest) const {
  const auto signed_as = [&](double magnitude) { return number(highest ? magnitude : -magnitude); };
  return visit_dtype(dtype(), [&]<class T>(T) {
    if constexpr (kIsHalf<T>) {
      return signed_as(std::is_same_v<T, Float16> ? 65504 : 0x1.fep127);
    } else if constexpr (std::is_floating_point_v<T>) {
      return signed_as(std::numeric_limits<T>::max());
    } else {
      const int64_t bits[] = {
          static_cast<int64_t>(highest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min())};
      return with(expander_->constant(tensor_of_ints(dtype(), {}, bits)));
    }
  });
}

Term Term::padded_to(int rank) const {
  Shape dims = shape();
  while (std::ssize(dims) < rank) dims.push_back(1);
  return reshape(dims);
}

Term Term::reduce(std::string_view op, const std::vector<int64_t>& axes, bool keep_dims) const {
  return apply(op, with(expander_->constant(int_list(axes))),
               {{"keepdims", int64_t{keep_dims}}, {"noop_with_empty_axes", int64_t{1}}});
}

Term Term::unless(const Term& condition, Operand other) const {
  return with((*expander_)("Where", {condition.id(), other.beside(*this).id(), value_}));
}

Term Term::checked(const Term& valid, std::string why) const {
  return apply("lamina.Checked", valid, {{"why", std::move(why)}});
}

Term ranked_term(Expander& x, size_t input, int rank, std::string_view name) {
  return {x, x.with_rank(x.input(input), rank, name)};
}

Term index_term(Expander& x, size_t input, std::string_view name) {
  const Term indices = term(x, input);
  if (!is_integer(indices.dtype()))
    fail<ModelError>("'{}' must hold integers, not {}", name, name_of(indices.dtype()));
  return indices.cast(DType::int64);
}

Expr integer_input(Expander& x, size_t input, std::string_view name) {
  return x.ints(ranked_term(x, input, 0, name).id())[0];
}

Term iota_term(Expander& x, Expr count) {
  return {x, x("Range", {x.integer(0), x.integer(count), x.integer(1)})};
}

void require_same_dims(Expander& x, const Shape& a, const Shape& b, std::string_view why) {
  if (a.size() != b.size())
    fail<ModelError>("{}, but there are {} and {}", why, shape_text(a), shape_text(b));
  for (size_t axis = 0; axis < a.size(); ++axis) x.require(sym::equal(a[axis], b[axis]), why);
}

void add_named_recipes(Registry& registry, std::span<const NamedRecipe> recipes) {
  for (const NamedRecipe& row : recipes)
    registry.add<Expansion>(text("tf.{}", row.name), row.arity, row.recipe);
}

}  // namespace lamina::ops::tensorflow
