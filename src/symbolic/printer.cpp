// Expressions as Python text. Printing never uses facts, other than the remainder that a Quotient carries.

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/format.h"
#include "symbolic/polynomial.h"

namespace lamina::sym {
namespace {

/// Python's, loosest first. A leading minus counts as a sum.
enum class Precedence : std::uint8_t { kConditional, kOr, kAnd, kComparison, kSum, kProduct, kAtom };

struct Text {
  std::string chars;
  Precedence precedence = Precedence::kAtom;

  /// For a place that needs at least this precedence.
  std::string at(Precedence needed) const { return precedence < needed ? "(" + chars + ")" : chars; }
};

Text number(int64_t value) {
  return {std::to_string(value), value < 0 ? Precedence::kSum : Precedence::kAtom};
}

Text binary(const Text& left, const char* symbol, const Text& right) {
  return {left.at(Precedence::kProduct) + symbol + right.at(Precedence::kAtom), Precedence::kProduct};
}

Text conditional(const Text& if_true, const std::string& condition, const Text& if_false) {
  return {if_true.at(Precedence::kOr) + " if " + condition + " else " + if_false.chars,
          Precedence::kConditional};
}

/// A term of a sum, with its sign kept apart.
struct Summand {
  bool negative;
  size_t degree;
  /// The factors without the coefficient, by which terms are ordered.
  std::string key;
  SymbolId latest;
  Text magnitude;
};

struct Sum {
  std::vector<Summand> summands;
  int64_t constant = 0;
};

Text sum_text(Sum sum) {
  std::stable_sort(sum.summands.begin(), sum.summands.end(), [](const Summand& a, const Summand& b) {
    return std::tie(a.negative, b.degree, a.key) < std::tie(b.negative, a.degree, b.key);
  });
  if (sum.summands.empty()) return number(sum.constant);
  const Summand& first = sum.summands[0];
  if (sum.summands.size() == 1 && sum.constant == 0 && !first.negative) return first.magnitude;

  std::string chars;
  if (first.negative && sum.constant > 0) chars = std::to_string(std::exchange(sum.constant, 0));
  for (const Summand& summand : sum.summands) {
    const std::string magnitude = summand.magnitude.at(Precedence::kProduct);
    if (!chars.empty()) {
      chars += (summand.negative ? " - " : " + ") + magnitude;
    } else if (summand.negative) {
      // A leading minus binds tighter than a division.
      const bool divides = magnitude.find_first_of("/%") != std::string::npos;
      chars = "-" + (divides ? summand.magnitude.at(Precedence::kAtom) : magnitude);
    } else {
      chars = magnitude;
    }
  }
  if (sum.constant > 0) chars += " + " + std::to_string(sum.constant);
  if (sum.constant < 0) chars += " - " + std::to_string(sum.constant).substr(1);
  return {chars, Precedence::kSum};
}

/// A factor as it is shown. A Quotient whose `divisor` is set stands for `symbol//divisor`.
struct Factor {
  const Node* node;
  int64_t divisor = 0;

  bool is_hidden() const { return node->kind == Kind::kQuotient && divisor == 0; }
  bool operator<(const Factor& other) const {
    return std::tie(node->id, divisor) < std::tie(other.node->id, other.divisor);
  }
};

/// Coefficients by monomial; the constant is that of the empty one.
using Monomials = std::map<std::vector<Factor>, int64_t>;

/// Rewrites the terms through the symbols behind their quotients: where h = m*q + r and g divides m,
/// g*q = h//(m/g) - r//(m/g). Higher terms go first, because what they leave over cancels lower ones.
Monomials reveal_symbols(const Polynomial& sum) {
  std::map<int64_t, Monomials> by_hidden_count;
  const auto add = [&](std::vector<Factor> factors, int64_t coefficient) {
    std::sort(factors.begin(), factors.end());
    const int64_t hidden =
        std::count_if(factors.begin(), factors.end(), [](Factor f) { return f.is_hidden(); });
    int64_t& total = by_hidden_count[hidden][factors];
    total = checked_add(total, coefficient);
    if (total == INT64_MIN) throw Overflow();
  };
  add({}, sum.constant);
  for (const Term& term : sum.terms) {
    std::vector<Factor> factors;
    for (const Expr factor : factors_of(term.monomial)) factors.push_back({factor.node()});
    add(factors, term.coefficient);
  }
  for (int64_t hidden = by_hidden_count.rbegin()->first; hidden > 0; --hidden) {
    for (const auto& [original, coefficient] : by_hidden_count[hidden]) {
      if (coefficient == 0) continue;
      std::vector<Factor> factors = original;
      const auto factor =
          std::find_if(factors.begin(), factors.end(), [](Factor f) { return f.is_hidden(); });
      const int64_t modulus = factor->node->operands[1].value();
      const int64_t common = std::gcd(coefficient, modulus);
      factor->divisor = modulus / common;
      const int64_t offset = factor->node->operands[2].value() / factor->divisor;
      add(factors, coefficient / common);
      factors.erase(factor);
      add(factors, -(coefficient / common) * offset);
    }
  }
  return by_hidden_count[0];
}

class Printer {
 public:
  Text print(Expr expr) {
    if (expr.is_constant()) return number(expr.value());
    if (const auto found = known_.find(expr.node()); found != known_.end()) return found->second;
    const Text result = print_node(expr.node());
    return known_[expr.node()] = result;
  }

 private:
  Text print_node(const Node* node) {
    const std::vector<Expr>& operands = node->operands;
    switch (node->kind) {
      case Kind::kSymbol: return {node->state->symbols[node->latest].name};
      case Kind::kQuotient:
      case Kind::kProduct:
      case Kind::kSum: return print_sum(Expr::of(node));
      case Kind::kDiv: return print_division(operands[0], operands[1]);
      case Kind::kMod: return binary(print(operands[0]), " % ", print(operands[1]));
      case Kind::kMin: return print_call("min", operands);
      case Kind::kMax: return print_call("max", operands);
      case Kind::kBroadcast: return print_broadcast(operands);
      case Kind::kSelect:
        return conditional(print(operands[1]), print(operands[0]).at(Precedence::kOr), print(operands[2]));
      case Kind::kAnd: return print_junction(operands, " and ", Precedence::kAnd);
      case Kind::kOr: return print_junction(operands, " or ", Precedence::kOr);
      default: return print_comparison(node);
    }
  }

  Text print_sum(const Polynomial& sum) {
    // (h + 1)//2 - 1 reads better as (h - 1)//2.
    if (sum.terms.size() == 1 && sum.terms[0].coefficient == 1 &&
        is_constant_division(sum.terms[0].monomial)) {
      const std::vector<Expr>& operands = sum.terms[0].monomial->operands;
      const Polynomial dividend(operands[0]);
      const int64_t divisor = operands[1].value();
      if (dividend.constant != 0 && std::abs(sum.constant) < INT32_MAX / divisor) {
        return print_division(dividend.plus(sum.constant * divisor), divisor);
      }
    }
    // x - x//2 is (x + 1)//2.
    for (const Term& term : sum.terms) {
      if (term.coefficient != -1 || !is_constant_division(term.monomial) || term.monomial->operands[1] != 2)
        continue;
      const Polynomial dividend(term.monomial->operands[0]);
      if (sum.without(term).terms == dividend.terms && std::abs(sum.constant) < INT32_MAX) {
        return print_division(dividend.plus(1 + 2 * (sum.constant - dividend.constant)), 2);
      }
    }
    return sum_text(split(sum));
  }

  Text print_division(Polynomial dividend, Expr divisor) {
    // (h//m + c)//d = (h + c*m)//(m*d)
    if (divisor.is_constant() && dividend.terms.size() == 1 && dividend.terms[0].coefficient == 1 &&
        dividend.terms[0].monomial->kind == Kind::kQuotient &&
        std::max(divisor.value(), std::abs(dividend.constant)) < INT32_MAX) {
      const std::vector<Expr>& quotient = dividend.terms[0].monomial->operands;
      dividend = Polynomial(quotient[0]).plus(dividend.constant, quotient[1].value());
      divisor = divisor.value() * quotient[1].value();
    }
    return binary(print_sum(dividend), "//", print(divisor));
  }

  Sum split(Polynomial sum) {
    Sum result;
    while (const std::optional<Summand> remainder = take_remainder(sum))
      result.summands.push_back(*remainder);
    for (const auto& [factors, coefficient] : reveal_symbols(sum)) {
      if (factors.empty()) {
        result.constant = coefficient;
      } else if (coefficient != 0) {
        result.summands.push_back(print_term(coefficient, factors));
      }
    }
    return result;
  }

  /// Finds k*x - k*d*(x//d), which is k*(x % d), and takes it out of the sum.
  std::optional<Summand> take_remainder(Polynomial& sum) {
    for (const Term& term : sum.terms) {
      const Node* division = term.monomial;
      if (!is_constant_division(division) || term.coefficient % division->operands[1].value() != 0) continue;
      const int64_t scale = -term.coefficient / division->operands[1].value();
      const Polynomial dividend(division->operands[0]);
      Polynomial rest;
      try {
        rest = sum.without(term).plus(dividend, -scale);
      } catch (const Overflow&) {
        continue;
      }
      if (rest.terms.size() + dividend.terms.size() + 1 != sum.terms.size()) continue;
      const Text remainder = binary(print(division->operands[0]), " % ", print(division->operands[1]));
      sum = rest;
      return Summand{scale < 0, 1, remainder.chars, division->latest,
                     std::abs(scale) == 1 ? remainder : binary(number(std::abs(scale)), "*", remainder)};
    }
    return std::nullopt;
  }

  Summand print_term(int64_t coefficient, const std::vector<Factor>& factors) {
    std::vector<Text> parts;
    int64_t denominator = 1;
    SymbolId latest = -1;
    for (const auto& [node, divisor] : factors) {
      latest = std::max(latest, node->latest);
      parts.push_back(print(divisor == 0 ? Expr::of(node) : node->operands[0]));
      if (divisor <= 1) continue;
      // Exact divisions can wait until the end: height*width//4.
      if (node->operands[2].value() % divisor == 0 && denominator < INT32_MAX) {
        denominator *= divisor;
      } else {
        parts.back() = binary(parts.back(), "//", number(divisor));
      }
    }
    std::sort(parts.begin(), parts.end(), [](const Text& a, const Text& b) {
      return std::tie(b.precedence, a.chars) < std::tie(a.precedence, b.chars);
    });
    const std::string key = product_text(parts).chars;
    if (std::abs(coefficient) != 1) parts.insert(parts.begin(), number(std::abs(coefficient)));
    const Text magnitude = product_text(parts);
    return {coefficient < 0, factors.size(), key, latest,
            denominator == 1 ? magnitude : binary(magnitude, "//", number(denominator))};
  }

  static Text product_text(const std::vector<Text>& parts) {
    if (parts.size() == 1) return parts[0];
    std::vector<std::string> factors;
    factors.reserve(parts.size());
    for (const Text& part : parts) factors.push_back(part.at(Precedence::kAtom));
    return {join(factors, "*"), Precedence::kProduct};
  }

  /// Positive terms go to one side and negative ones to the other. The shorter side, or else the one with
  /// the later symbol, is on the left; the constant is on the right.
  Text print_comparison(const Node* node) {
    const Sum sum = split(node->operands[0]);
    Sum left;
    Sum right;
    for (Summand summand : sum.summands) {
      Sum& side = std::exchange(summand.negative, false) ? right : left;
      side.summands.push_back(std::move(summand));
    }
    const auto rank = [](const Sum& side) {
      SymbolId latest = -1;
      for (const Summand& summand : side.summands) latest = std::max(latest, summand.latest);
      return std::tuple(side.summands.empty(), side.summands.size(), -latest);
    };
    // `total == past + 1`, not `past == total - 1`.
    const bool by_constant = node->kind != Kind::kNonNegative && sum.constant != 0 &&
                             left.summands.size() == right.summands.size();
    const bool flipped = by_constant ? sum.constant > 0 : rank(right) < rank(left);
    if (flipped) std::swap(left, right);
    right.constant = flipped ? sum.constant : -sum.constant;

    const char* relation = node->kind == Kind::kZero ? " == " : " != ";
    if (node->kind == Kind::kNonNegative) {
      relation = flipped ? " <= " : " >= ";
      if (sum.constant == -1 && !right.summands.empty()) {
        relation = flipped ? " < " : " > ";
        right.constant = 0;
      }
    }
    return {sum_text(left).at(Precedence::kSum) + relation + sum_text(right).at(Precedence::kSum),
            Precedence::kComparison};
  }

  Text print_call(const std::string& name, std::span<const Expr> operands) {
    std::vector<std::string> arguments;
    for (const Expr operand : operands) arguments.push_back(print(operand).chars);
    std::sort(arguments.begin(), arguments.end() - (operands.back().is_constant() ? 1 : 0));
    return {name + "(" + join(arguments) + ")"};
  }

  Text print_broadcast(std::span<const Expr> operands) {
    Text first = print(operands[0]);
    if (operands.size() == 1) return first;
    return conditional(print_broadcast(operands.subspan(1)), first.at(Precedence::kSum) + " == 1", first);
  }

  /// Of alternatives, the longest plain one goes first: it is usually the general case, and the others are
  /// exceptions. But a part that may divide by zero follows those that could guard it.
  Text print_junction(std::span<const Expr> operands, const char* word, Precedence precedence) {
    std::vector<std::tuple<int, bool, int64_t, std::string>> ranked;
    for (const Expr operand : operands) {
      const std::string part = print(operand).at(Precedence::kComparison);
      const bool nested = !is_comparison(operand);
      const bool longest_first = precedence == Precedence::kOr && !nested;
      ranked.emplace_back(operand.node()->presumes ? operand.node()->depth : 0, nested,
                          longest_first ? -std::ssize(part) : 0, part);
    }
    std::sort(ranked.begin(), ranked.end());
    std::vector<std::string> parts;
    parts.reserve(ranked.size());
    for (const auto& entry : ranked) parts.push_back(std::get<std::string>(entry));
    return {join(parts, word), precedence};
  }

  std::unordered_map<const Node*, Text> known_;
};

}  // namespace

std::string to_string(Expr expr) {
  if (printed_size(expr) > kMaxPrintedSize) throw Overflow();
  return Printer().print(expr).chars;
}

}  // namespace lamina::sym
