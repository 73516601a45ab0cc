#pragma once

// Arithmetic on tracked float32 and float64 elements that is true to the rounding of the real thing.
// Exporters send sizes through floats, as in `int(ceil(height / 7)) * 7`. Where rounding could change the
// outcome, these functions give nothing, and the size is read when the model runs.

#include <optional>

#include "graph/type.h"

namespace lamina::ops {

class Inference;

enum class Rounding : std::uint8_t { floor, ceil, toward_zero, nearest_even };

/// Whether `low <= value <= high` is proven, or may be assumed because `value` comes from input sizes.
bool stays_within(Inference& node, Expr value, int64_t low, int64_t high, std::string_view why);

/// The element of a float type that is nearest to an exact one, as Cast gives it.
std::optional<Element> to_float(Inference& node, DType dtype, const Element& exact);

std::optional<Element> float_sum(Inference& node, DType dtype, const Element& a, const Element& b);
std::optional<Element> float_product(Inference& node, DType dtype, const Element& a, const Element& b);
std::optional<Element> float_quotient(Inference& node, DType dtype, const Element& a, const Element& b);

/// Two integers that compare as the elements do, which may be of any type.
std::optional<std::pair<Expr, Expr>> comparable(const Element& a, const Element& b);

std::optional<Expr> to_integer(Inference& node, DType dtype, const Element& element, Rounding rounding);

/// `floor(float32(size) * scale)`, with the product rounded to float32.
std::optional<Expr> floor_of_product(Inference& node, Expr size, float scale);

}  // namespace lamina::ops
