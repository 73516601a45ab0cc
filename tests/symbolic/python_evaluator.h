#pragma once

#include <algorithm>
#include <cctype>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/checked.h"

namespace lamina::sym {

/// Nothing stands for a result that is not defined.
using Value = std::optional<int64_t>;

/// Evaluates printed expressions by Python's grammar. The variables are `a`, `b`, `c`, ...
/// Throws on anything outside the documented subset, chained comparisons included.
class PythonEvaluator {
 public:
  PythonEvaluator(std::string_view source, std::span<const int64_t> variables)
      : rest_(source), variables_(variables) {}

  Value evaluate() {
    const Value value = conditional();
    if (!rest_.empty()) reject();
    return value;
  }

  /// Whether any part, needed or not, divided by zero.
  bool divided_by_zero() const { return divided_by_zero_; }

 private:
  [[noreturn]] void reject() const { throw std::runtime_error("bad syntax at: " + std::string(rest_)); }

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) reject();
  }

  Value conditional() {
    const Value if_true = junction(true);
    if (!take(" if ")) return if_true;
    const Value condition = junction(true);
    expect(" else ");
    const Value if_false = conditional();
    return condition ? (*condition != 0 ? if_true : if_false) : condition;
  }

  /// As on the tape, an operand that decides the result hides an undefined one.
  Value junction(bool is_or) {
    const auto operand = [&] { return is_or ? junction(false) : comparison(); };
    const auto decides = [&](Value value) { return value && (*value != 0) == is_or; };
    Value left = operand();
    while (take(is_or ? " or " : " and ")) {
      const Value right = operand();
      if (!decides(left) && (left || decides(right))) left = right;
    }
    return left;
  }

  Value comparison() {
    const Value left = sum();
    for (const std::string_view relation : {" == ", " != ", " <= ", " >= ", " < ", " > "}) {
      if (!take(relation)) continue;
      const Value right = sum();
      if (!left || !right) return {};
      if (relation == " != ") return *left != *right;
      return *left == *right ? relation[2] == '=' : relation[1] == (*left < *right ? '<' : '>');
    }
    return left;
  }

  Value sum() {
    Value left = term();
    while (const int64_t sign = take(" + ") ? 1 : take(" - ") ? -1 : 0) {
      const Value right = term();
      left = left && right ? Value(checked_add(*left, sign * *right)) : Value();
    }
    return left;
  }

  Value term() {
    Value left = factor();
    while (const char operation = take("*") ? '*' : take("//") ? '/' : take(" % ") ? '%' : '\0') {
      const Value right = factor();
      const bool by_zero = operation != '*' && right == 0;
      divided_by_zero_ |= by_zero;
      if (!left || !right || by_zero) {
        left.reset();
      } else if (operation == '*') {
        left = checked_mul(*left, *right);
      } else {
        left = operation == '/' ? lamina::floor_div(*left, *right) : floor_mod(*left, *right);
      }
    }
    return left;
  }

  Value factor() {
    if (take("-")) {
      const Value value = factor();
      return value ? Value(-*value) : value;
    }
    const bool is_max = take("max(");
    if (is_max || take("min(") || take("(")) {
      Value value = conditional();
      while (take(", ")) {
        const Value next = conditional();
        value = value && next ? (is_max ? std::max(value, next) : std::min(value, next)) : Value();
      }
      expect(")");
      return value;
    }
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (take(std::string(1, static_cast<char>('a' + i)))) return variables_[i];
    }
    const size_t digits = std::min(rest_.find_first_not_of("0123456789"), rest_.size());
    if (digits == 0) reject();
    const int64_t number = std::stoll(std::string(rest_.substr(0, digits)));
    rest_.remove_prefix(digits);
    return number;
  }

  std::string_view rest_;
  std::span<const int64_t> variables_;
  bool divided_by_zero_ = false;
};

}  // namespace lamina::sym
