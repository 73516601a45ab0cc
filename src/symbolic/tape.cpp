#include "symbolic/tape.h"

#include <algorithm>

#include "base/error.h"
#include "symbolic/node.h"

namespace lamina::sym {
namespace {

using Slot = Tape::Slot;
constexpr int64_t kInvalid = Tape::kInvalid;

/// Writes the slot of its own index. A Sum is `a + number*b`; the other kinds take one or two operands.
struct Instruction {
  /// None for the constant `number`.
  std::optional<Kind> kind;
  Slot a = 0;
  Slot b = 0;
  Slot c = 0;
  int64_t number = 0;
};

int64_t narrowed(__int128 value) {
  return value < INT64_MIN || value > INT64_MAX ? kInvalid : static_cast<int64_t>(value);
}

int64_t compute(const Instruction& step, const int64_t* slots) {
  const Kind kind = *step.kind;
  const int64_t a = slots[step.a];
  const int64_t b = slots[step.b];
  if (kind == Kind::kSelect) return a == kInvalid ? kInvalid : (a != 0 ? b : slots[step.c]);
  if (kind == Kind::kAnd && (a == 0 || b == 0)) return 0;
  if (kind == Kind::kOr && (a == 1 || b == 1)) return 1;
  if (a == kInvalid || b == kInvalid) return kInvalid;
  switch (kind) {
    case Kind::kSum: return narrowed(a + __int128{step.number} * b);
    case Kind::kProduct: return narrowed(__int128{a} * b);
    case Kind::kDiv: return b == 0 ? kInvalid : lamina::floor_div(a, b);
    case Kind::kMod: return b == 0 ? kInvalid : floor_mod(a, b);
    case Kind::kMin: return std::min(a, b);
    case Kind::kMax: return std::max(a, b);
    case Kind::kBroadcast: return a == 1 ? b : a;
    case Kind::kNonNegative: return a >= 0 ? 1 : 0;
    case Kind::kZero: return a == 0 ? 1 : 0;
    case Kind::kNonZero: return a != 0 ? 1 : 0;
    default: return a;  // `and` of ones, `or` of zeros
  }
}

}  // namespace

struct Tape::Program {
  std::vector<Instruction> steps;
  std::unordered_map<Expr, Slot, ExprHash> slots;

  Slot add(Expr expr) {
    if (const auto found = slots.find(expr); found != slots.end()) return found->second;
    const Slot slot = expr.is_constant() ? emit({.number = expr.value()}) : compile(*expr.node());
    return slots[expr] = slot;
  }

  Slot emit(const Instruction& step) {
    steps.push_back(step);
    return static_cast<Slot>(steps.size() - 1);
  }

  Slot compile(const Node& node) {
    if (node.kind == Kind::kSymbol) return emit({.kind = node.kind, .number = node.latest});
    if (node.kind == Kind::kSum) {
      Slot sum = add(node.constant);
      for (const Term& term : node.terms) {
        sum = emit(
            {.kind = node.kind, .a = sum, .b = add(Expr::of(term.monomial)), .number = term.coefficient});
      }
      return sum;
    }
    const std::vector<Expr>& operands = node.operands;
    Slot result = add(operands[0]);
    if (operands.size() == 1) return emit({node.kind, result, result});
    if (node.kind == Kind::kQuotient) return emit({Kind::kDiv, result, add(operands[1])});
    if (node.kind == Kind::kSelect) return emit({node.kind, result, add(operands[1]), add(operands[2])});
    for (size_t i = 1; i < operands.size(); ++i) result = emit({node.kind, result, add(operands[i])});
    return result;
  }
};

Tape::Tape() : program_(std::make_unique<Program>()) {}
Tape::~Tape() = default;
Tape::Tape(Tape&&) noexcept = default;
Tape& Tape::operator=(Tape&&) noexcept = default;

Slot Tape::add(Expr expr) { return program_->add(expr); }

size_t Tape::slot_count() const { return program_->steps.size(); }

void Tape::evaluate(std::span<const int64_t> symbols, std::span<int64_t> slots) const {
  LAMINA_ASSERT(slots.size() >= slot_count());
  int64_t* out = slots.data();
  for (const Instruction& step : program_->steps) {
    if (!step.kind) {
      *out++ = step.number;
    } else if (*step.kind == Kind::kSymbol) {
      *out++ = static_cast<size_t>(step.number) < symbols.size() ? symbols[step.number] : kInvalid;
    } else {
      *out++ = compute(step, slots.data());
    }
  }
}

}  // namespace lamina::sym
