#include "graph/type.h"

#include <bit>
#include <cmath>

#include "base/format.h"
#include "base/tensor.h"

namespace lamina {
namespace {

std::optional<Element> exact_ratio(double value) {
  if (!std::isfinite(value) || std::fabs(value) >= 0x1p62) return std::nullopt;
  if (value == 0) return std::signbit(value) ? std::nullopt : std::optional(Element{0});
  int exponent = 0;
  const auto mantissa = static_cast<int64_t>(std::ldexp(std::frexp(value, &exponent), 53));
  const int shift = 53 - exponent - std::countr_zero(static_cast<std::uint64_t>(mantissa));
  if (shift <= 0) return Element{static_cast<int64_t>(value)};
  if (shift > 62) return std::nullopt;
  return Element{static_cast<int64_t>(std::ldexp(value, shift)), int64_t{1} << shift};
}

}  // namespace

Type Type::tensor(DType dtype, Shape shape) { return {.dtype = dtype, .shape = std::move(shape)}; }

Type Type::of(Tensor constant) {
  Type type = tensor(constant.dtype(), Shape(constant.shape().begin(), constant.shape().end()));
  type.constant = std::move(constant);
  return type;
}

std::optional<Dims> static_dims(std::span<const Expr> shape) {
  Dims dims;
  for (const Expr dim : shape) {
    if (!dim.is_constant()) return std::nullopt;
    dims.push_back(dim.value());
  }
  return dims;
}

std::optional<Elements> elements_of(const Type& type) {
  if (type.elements) return *type.elements;
  const Tensor& constant = type.constant;
  if (!constant || is_narrow(constant.dtype()) || constant.size() > kMaxTrackedElements ||
      constant.shape().size() > kMaxTrackedRank) {
    return std::nullopt;
  }
  Elements elements;
  if (is_float(constant.dtype())) {
    for (const double value : to_doubles(constant)) {
      const std::optional<Element> element = exact_ratio(value);
      if (!element) return std::nullopt;
      elements.push_back(*element);
    }
  } else {
    for (const int64_t value : to_ints(constant)) {
      if (value < 0 && constant.dtype() == DType::uint64) return std::nullopt;
      elements.push_back({value});
    }
  }
  return elements;
}

Type map_expressions(const Type& type, FunctionRef<Expr(Expr)> change) {
  Type result = type;
  if (result.shape) {
    for (Expr& dim : *result.shape) dim = change(dim);
  }
  if (type.elements) {
    Elements elements = *type.elements;
    for (Element& element : elements) {
      element.numerator = change(element.numerator);
      element.denominator = change(element.denominator);
    }
    if (elements != *type.elements) result.elements = std::make_shared<const Elements>(std::move(elements));
  }
  if (type.extremes) result.extremes = Extremes{change(type.extremes->min), change(type.extremes->max)};
  if (type.present) result.present = change(*type.present);
  if (type.sequence) {
    Type::Sequence sequence = *type.sequence;
    sequence.length = change(sequence.length);
    if (sequence.items) {
      for (Type& item : *sequence.items) item = map_expressions(item, change);
    }
    result.sequence = std::make_shared<const Type::Sequence>(std::move(sequence));
  }
  return result;
}

std::string shape_text(std::span<const Expr> shape) {
  std::vector<std::string> dims;
  for (const Expr dim : shape) dims.push_back(sym::to_string(dim));
  return text("[{}]", join(dims));
}

}  // namespace lamina
