#include "ops/expansion.h"

namespace lamina::ops {

DType Expander::dtype(ValueId value) const {
  if (type(value).dtype == DType::undefined) wait_for(value, Lack::rank);
  return type(value).dtype;
}

Shape Expander::shape(ValueId value) const {
  const Type& known = type(value);
  if (!known.is_tensor()) fail<ModelError>("an input is not a tensor");
  if (!known.shape) wait_for(value, Lack::rank);
  return *known.shape;
}

std::vector<Expr> Expander::ints(ValueId value) const {
  if (!is_integer(dtype(value)) && dtype(value) != DType::boolean)
    fail<ModelError>("an input must hold integers, not {}", name_of(dtype(value)));
  const std::optional<Dims> dims = static_dims(shape(value));
  if (!dims) wait_for(value, Lack::dims);
  const int64_t count = checked_product(*dims);
  if (count > kMaxTrackedElements) fail<ModelError>("a list of sizes or axes has {} elements", count);
  std::vector<Expr> values;
  if (count == 0) return values;
  const std::optional<Elements> elements = elements_of(type(value));
  if (!elements) wait_for(value, Lack::value);
  for (const Element& element : *elements) values.push_back(element.numerator);
  return values;
}

std::vector<int64_t> Expander::constant_ints(ValueId value) const {
  const std::optional<Dims> numbers = static_dims(ints(value));
  if (!numbers) wait_for(value, Lack::value);
  return to_vector(*numbers);
}

const Tensor& Expander::constant_of(ValueId value) const {
  if (!type(value).constant) wait_for(value, Lack::value);
  return type(value).constant;
}

int64_t Expander::fixed(Expr size) const {
  if (!size.is_constant()) wait_for(size);
  return size.value();
}

ValueId Expander::cast(ValueId value, DType to) {
  return type(value).dtype == to ? value : (*this)("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
}

ValueId Expander::reshape(ValueId value, const Shape& to) {
  return type(value).shape == to ? value : (*this)("Reshape", {value, list(to)}, {{"allowzero", int64_t{1}}});
}

ValueId Expander::transpose(ValueId value, std::vector<int64_t> permutation) {
  if (std::is_sorted(permutation.begin(), permutation.end())) return value;
  return (*this)("Transpose", {value}, {{"perm", std::move(permutation)}});
}

ValueId Expander::narrow(ValueId value, int axis, Expr start, Expr length) {
  if (start == 0 && length == shape(value)[axis]) return value;
  return (*this)("lamina.Narrow", {value, list({start, length})}, {{"axis", int64_t{axis}}});
}

}  // namespace lamina::ops
