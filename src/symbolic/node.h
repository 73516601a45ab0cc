#pragma once

// The representation of expressions and facts. Private to this layer.

#include <array>
#include <deque>
#include <memory>
#include <unordered_map>

#include "base/function_ref.h"
#include "symbolic/context.h"

namespace lamina::sym {

using State = Context::State;

/// Everything but Sum and Product is an atom.
enum class Kind : std::uint8_t {
  kSymbol,
  kQuotient,   // {symbol, m, r}: symbol//m, made only while symbol % m == r is a fact
  kSum,        // `constant` + `terms`
  kProduct,    // atoms, with repeats; also sums that were too long to multiply out
  kDiv,        // {a, b}; a constant b is above 1
  kMod,        // {a, b}; b is not constant
  kMin,        // a set
  kMax,        // a set
  kBroadcast,  // a set; the value is that of the first operand other than 1
  kSelect,     // {condition, if_true, if_false}
  kNonNegative,
  kZero,
  kNonZero,
  kAnd,  // a set
  kOr,   // a set
};

struct Term {
  int64_t coefficient;
  /// An atom or a Product.
  const Node* monomial;
  bool operator==(const Term&) const = default;
};

/// What has been learnt about one node.
struct Facts {
  Range range;
  std::optional<Expr> replacement;
  /// Of a monomial: sums that hold it and are not negative.
  std::vector<Expr> inequalities;
  /// Of a condition: true disjunctions that begin with it.
  std::vector<const Node*> clauses;
  /// Of a symbol: which remainders, modulo the length of this list, are possible.
  std::vector<bool> residues;
  /// Of a symbol: the Quotient through which it is now written.
  const Node* quotient = nullptr;
};

/// Names a set of facts. A number is never reused for another set, so it can validate caches.
using Epoch = std::uint64_t;

template <class T>
struct Cached {
  Epoch epoch = 0;
  T value{};
};

struct Node {
  State* state = nullptr;
  Kind kind = Kind::kSymbol;
  /// Holds a broadcast, a Quotient or a symbolic divisor, and so takes some other condition for granted.
  bool presumes = false;
  /// Its replacement is being refreshed.
  mutable bool replacing = false;
  /// The order of creation, which is also the order of terms, factors and sets.
  std::uint32_t id = 0;
  int depth = 0;
  SymbolId earliest = INT32_MAX;
  SymbolId latest = -1;
  /// Bit `s % 64` is set for each symbol `s` within.
  std::uint64_t symbol_bits = 0;
  int64_t printed_size = 0;

  int64_t constant = 0;
  std::vector<Term> terms;
  std::vector<Expr> operands;

  mutable std::unique_ptr<Facts> facts;
  mutable Cached<Range> range;
  mutable Cached<Expr> refreshed;
  mutable Cached<Expr> negation;
};

/// The operations whose results are remembered.
enum class Operation : std::uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kFloorDiv,
  kMod,
  kMin,
  kMax,
  kBroadcast,
  kBroadcastable,
  kEqual,
  kLess,
  kLessEqual,
  kAnd,
  kOr,
};

struct Context::State {
  struct Symbol {
    std::string name;
    Range declared;
    const Node* node;
  };
  /// The facts that a node had before an edit.
  struct Edit {
    const Node* node;
    std::unique_ptr<Facts> facts;
  };
  /// A learnt condition from which later facts may let more be drawn.
  struct Pending {
    const Node* condition;
    SymbolId level;
  };
  struct Result {
    Epoch epoch = 0;
    Operation operation{};
    Expr a, b, value;
  };
  struct Interned {
    std::uint64_t hash = 0;
    const Node* node = nullptr;
  };
  struct Checkpoint {
    size_t edits;
    size_t pending;
    Epoch epoch;
  };

  std::deque<Node> nodes;
  /// An open hash table: a power of two of slots, at most half of them in use.
  std::vector<Interned> interned;
  std::deque<Symbol> symbols;
  SymbolId input_count = 0;

  Epoch epoch = 1;
  Epoch last_epoch = 1;
  std::vector<Edit> edits;
  std::vector<Pending> pending;
  std::vector<Checkpoint> scopes;

  std::vector<Result> results;  ///< Empty until it is needed, which with static shapes is never.
  int case_depth = 0;
  int range_depth = 0;
  int refresh_depth = 0;

  /// Starts a new epoch, in which the node's facts are the returned copy.
  Facts& edit(const Node* node);
  Checkpoint checkpoint() const { return {edits.size(), pending.size(), epoch}; }
  void roll_back(const Checkpoint& to);
};

/// Gives a variable a value for the length of a block.
template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, T value) : variable_(variable), saved_(variable) { variable = value; }
  ~ScopedValue() { variable_ = saved_; }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  T& variable_;
  T saved_;
};

inline bool is(Expr expr, Kind kind) { return !expr.is_constant() && expr.node()->kind == kind; }
inline bool is_condition(Expr expr) { return !expr.is_constant() && expr.node()->kind >= Kind::kNonNegative; }
inline bool is_comparison(Expr expr) { return is_condition(expr) && expr.node()->kind < Kind::kAnd; }
inline bool is_constant_division(const Node* node) {
  return node->kind == Kind::kDiv && node->operands[1].is_constant();
}

/// The order of sets: by creation, with constants last.
bool precedes(Expr a, Expr b);
void sort_unique(std::vector<Expr>& set);
/// The operands if the expression is of that kind, else the expression alone.
std::vector<Expr> members(Expr expr, Kind kind);
bool includes(std::span<const Expr> set, std::span<const Expr> subset);

/// The one node with this content, neither simplified nor subjected to facts. Some operand is not constant.
const Node* intern(Kind kind, std::vector<Expr> operands);
const Node* intern_sum(std::vector<Term> terms, int64_t constant);

/// Calls `visit` once for each node within `root`, and enters those for which it returns true.
void walk(const Node* root, FunctionRef<bool(const Node*)> visit);

// refresh.cpp

/// What a node, newly built from refreshed operands, is under the present facts.
Expr settle(const Node* node);
Expr refresh(Expr expr);
/// Builds a node anew from the images of its operands.
Expr rebuild(const Node* node, FunctionRef<Expr(Expr)> image);
/// Maps an expression by a rule that is called once a node, and is given this same map for the operands.
using Rule = FunctionRef<Expr(const Node* node, FunctionRef<Expr(Expr)> image)>;
Expr transform(Expr expr, Rule rule);
/// `build(refresh(a), refresh(b))`, remembered while the facts stay the same.
Expr apply(Operation operation, Expr (*build)(Expr, Expr), Expr a, Expr b);

}  // namespace lamina::sym
