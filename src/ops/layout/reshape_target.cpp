#include "ops/layout/reshape_target.h"

#include <numeric>

#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

constexpr std::string_view kSameCount = "the new shape must hold as many elements as the input";
constexpr std::string_view kInferable = "the dims beside -1 must not be 0";

/// The ratio of two element counts, as factors, with those that both have taken out.
struct Ratio {
  Shape above;
  Shape below;
  Shape cancelled;

  Ratio(const Shape& numerator, const Shape& denominator) : above(numerator) {
    for (const Expr factor : denominator) {
      const auto match = std::find(above.begin(), above.end(), factor);
      if (match == above.end()) {
        below.push_back(factor);
      } else {
        cancelled.push_back(factor);
        above.erase(match);
      }
    }
    for (Expr& a : above) {
      for (Expr& b : below) {
        if (!a.is_constant() || !b.is_constant() || a == 0 || b == 0) continue;
        const int64_t common = std::gcd(a.value(), b.value());
        a = a.value() / common;
        b = b.value() / common;
      }
    }
  }
};

Expr product_without_zeros(const Shape& factors) {
  Expr result = 1;
  for (const Expr factor : factors) result = result * max(factor, 1);
  return result;
}

/// Whether a condition cannot hold together with all that is known.
bool contradicts(Inference& node, Expr condition, Expr consequence) {
  sym::Context& context = node.surroundings().context();
  const sym::Context::Scope scope(context);
  return !context.learn(condition) || refuted(context.refresh(consequence));
}

/// Without `allowzero`, an entry of 0 stands for the input's dim at the same position. Beside a -1 the result
/// is not 0, by a rule or by an assumption.
Expr copy_if_zero(Inference& node, const Shape& input, Expr entry, size_t position, bool has_wildcard) {
  const Expr is_zero = equal(entry, 0);
  if (refuted(is_zero)) return entry;
  if (position >= input.size()) {
    node.require(logical_not(is_zero), "a 0 in the new shape needs an input dim to copy");
    return entry;
  }
  const Expr dim = input[position];
  const Expr exact = entry == dim ? dim : select(is_zero, dim, entry);

  // Exporters compute such entries from sizes, and mean them literally. They are 0 only for an empty input.
  if (!proven(is_zero) && exact != entry && contradicts(node, is_zero, logical_not(has_no_elements(input)))) {
    if (has_wildcard && contradicts(node, is_zero, not_equal(dim, 0))) {
      node.require(logical_not(is_zero), kInferable);
      return entry;
    }
    const Expr literal = logical_or(logical_not(is_zero), has_wildcard ? Expr(0) : equal(dim, 0));
    if (node.assume(literal, "a computed dim of a Reshape is not 0")) return entry;
  }
  if (has_wildcard) node.require(not_equal(exact, 0), kInferable);
  return exact;
}

/// The dim that -1 stands for, beside the dims `others`.
Expr wildcard_dim(Inference& node, const Shape& input, const Shape& others, bool allow_zero) {
  const Ratio ratio(input, others);
  const Expr count = sym::product(ratio.above);
  const Expr divisor = sym::product(ratio.below);
  const Expr quotient = floor_div(count, divisor);
  const Expr by_zero = has_no_elements(ratio.below);
  if (!proven(by_zero) && quotient * divisor == count && !allow_zero) return quotient;
  if (!allow_zero || node.assume(logical_not(by_zero), kInferable)) {
    node.require(equal(mod(count, divisor), 0), kSameCount);
    return floor_div(count, divisor);
  }
  // The standard leaves -1 beside a literal 0 open. ONNX Runtime then divides the dims that are not 0.
  const Expr safe_divisor = product_without_zeros(ratio.below);
  const Expr safe_count = select(by_zero, product_without_zeros(ratio.above), count);
  node.require(logical_or(logical_not(by_zero), has_no_elements(input)), kSameCount);
  node.require(equal(mod(safe_count, safe_divisor), 0), kSameCount);
  return floor_div(safe_count, safe_divisor);
}

/// For a target in which only running shows whether, and where, there is a -1.
Shape resolve_possible_wildcards(Inference& node, const Shape& input, Shape target, bool allow_zero) {
  Expr wildcards = 0;
  Expr others = 1;
  Shape sizes;
  for (const Expr entry : target) {
    wildcards = wildcards + less(entry, 0);
    sizes.push_back(select(less(entry, 0), 1, entry));
    others = others * sizes.back();
  }
  node.require(less_equal(wildcards, 1), "the new shape may hold only one -1");
  const Expr count = sym::product(input);
  const Expr by_zero = has_no_elements(sizes);
  if (!allow_zero) node.require(logical_or(equal(wildcards, 0), logical_not(by_zero)), kInferable);
  const Expr rest =
      floor_div(select(by_zero, product_without_zeros(input), count), product_without_zeros(sizes));
  node.require(equal(others * select(wildcards, rest, 1), count), kSameCount);
  for (Expr& entry : target) entry = select(less(entry, 0), rest, entry);
  return target;
}

}  // namespace

Shape resolve_target(Inference& node, const Shape& input, Shape target, bool allow_zero) {
  if (target.size() > kMaxRank) {
    fail<UnsupportedError>("the new shape has rank {}; the limit is {}", target.size(), kMaxRank);
  }
  const auto wildcards = std::count(target.begin(), target.end(), Expr(-1));
  if (wildcards > 1) fail<ModelError>("the new shape {} holds more than one -1", shape_text(target));

  bool undecided = false;
  for (size_t position = 0; position < target.size(); ++position) {
    Expr& entry = target[position];
    if (entry == -1) continue;
    node.require(less_equal(wildcards == 1 ? 0 : -1, entry), "a dim of the new shape is negative");
    const bool is_size = wildcards == 1 || proven(less_equal(0, entry)) ||
                         (node.surroundings().is_from_input_sizes(entry) &&
                          node.assume(less_equal(0, entry), "a computed dim of a Reshape is not -1"));
    undecided |= !is_size;
    if (!allow_zero) entry = copy_if_zero(node, input, entry, position, wildcards == 1);
  }
  if (undecided) return resolve_possible_wildcards(node, input, target, allow_zero);

  if (wildcards == 1) {
    const auto position = std::find(target.begin(), target.end(), Expr(-1)) - target.begin();
    Shape others = target;
    others.erase(others.begin() + position);
    target[position] = wildcard_dim(node, input, others, allow_zero);
  } else {
    const Ratio ratio(input, target);
    const Expr agree = equal(sym::product(ratio.above), sym::product(ratio.below));
    node.require(logical_or(agree, has_no_elements(ratio.cancelled)), kSameCount);
  }
  return target;
}

}  // namespace lamina::ops::layout
