#include "symbolic/node.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"

namespace lamina::sym {
namespace {

// Bounds the stack that any recursion over an expression needs.
constexpr int kMaxDepth = 600;

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ (hash >> 29);
}

void inherit(Node& node, Expr operand) {
  constexpr int64_t kSaturated = INT64_MAX / 8;
  const int64_t uses = node.kind == Kind::kBroadcast ? 2 : 1;
  node.printed_size = std::min(kSaturated, node.printed_size + uses * printed_size(operand) + 4);
  const Node* child = operand.node();
  if (child == nullptr) return;
  LAMINA_ASSERT(child->state == node.state);
  node.presumes |= child->presumes;
  node.depth = std::max(node.depth, child->depth + 1);
  node.earliest = std::min(node.earliest, child->earliest);
  node.latest = std::max(node.latest, child->latest);
  node.symbol_bits |= child->symbol_bits;
}

/// The slot of the node that matches, or else a free one.
State::Interned& probe(std::span<State::Interned> table, std::uint64_t hash,
                       FunctionRef<bool(const Node*)> matches) {
  for (size_t index = hash;; ++index) {
    State::Interned& slot = table[index & (table.size() - 1)];
    if (slot.node == nullptr || (slot.hash == hash && matches(slot.node))) return slot;
  }
}

void grow(std::vector<State::Interned>& table) {
  std::vector<State::Interned> larger(std::max<size_t>(2 * table.size(), 256));
  for (const State::Interned& entry : table) {
    if (entry.node != nullptr) probe(larger, entry.hash, [](const Node*) { return false; }) = entry;
  }
  table = std::move(larger);
}

const Node* find_or_add(Node node) {
  std::uint64_t hash = mix(static_cast<std::uint64_t>(node.kind) << 56, node.constant);
  for (const Term& term : node.terms) hash = mix(mix(hash, term.coefficient), term.monomial->id);
  for (const Expr operand : node.operands) {
    hash = mix(hash, operand.is_constant() ? ~operand.value() : operand.node()->id);
  }
  State& state = *node.state;
  if (2 * state.nodes.size() >= state.interned.size()) grow(state.interned);
  State::Interned& slot = probe(state.interned, hash, [&](const Node* old) {
    return old->kind == node.kind && old->constant == node.constant && old->terms == node.terms &&
           old->operands == node.operands;
  });
  if (slot.node != nullptr) return slot.node;

  node.presumes = node.kind == Kind::kBroadcast || node.kind == Kind::kQuotient || node.kind == Kind::kMod ||
                  (node.kind == Kind::kDiv && !is_constant_division(&node));
  for (const Term& term : node.terms) inherit(node, Expr::of(term.monomial));
  for (const Expr operand : node.operands) inherit(node, operand);
  if (node.depth > kMaxDepth) throw Overflow();
  node.id = static_cast<std::uint32_t>(state.nodes.size());
  slot = {hash, &state.nodes.emplace_back(std::move(node))};
  return slot.node;
}

}  // namespace

Facts& State::edit(const Node* node) {
  auto copy = node->facts ? std::make_unique<Facts>(*node->facts) : std::make_unique<Facts>();
  edits.push_back({node, std::move(node->facts)});
  node->facts = std::move(copy);
  epoch = ++last_epoch;
  return *node->facts;
}

void State::roll_back(const Checkpoint& to) {
  for (; edits.size() > to.edits; edits.pop_back()) edits.back().node->facts = std::move(edits.back().facts);
  pending.resize(to.pending);
  epoch = to.epoch;
}

bool precedes(Expr a, Expr b) {
  if (a.is_constant() != b.is_constant()) return b.is_constant();
  return a.is_constant() ? a.value() < b.value() : a.node()->id < b.node()->id;
}

void sort_unique(std::vector<Expr>& set) {
  std::sort(set.begin(), set.end(), precedes);
  set.erase(std::unique(set.begin(), set.end()), set.end());
}

std::vector<Expr> members(Expr expr, Kind kind) {
  return is(expr, kind) ? expr.node()->operands : std::vector<Expr>{expr};
}

bool includes(std::span<const Expr> set, std::span<const Expr> subset) {
  return std::includes(set.begin(), set.end(), subset.begin(), subset.end(), precedes);
}

const Node* intern(Kind kind, std::vector<Expr> operands) {
  const auto symbolic =
      std::find_if(operands.begin(), operands.end(), [](Expr e) { return !e.is_constant(); });
  LAMINA_ASSERT(symbolic != operands.end());
  return find_or_add({.state = symbolic->node()->state, .kind = kind, .operands = std::move(operands)});
}

const Node* intern_sum(std::vector<Term> terms, int64_t constant) {
  State* const state = terms[0].monomial->state;
  return find_or_add({.state = state, .kind = Kind::kSum, .constant = constant, .terms = std::move(terms)});
}

void walk(const Node* root, FunctionRef<bool(const Node*)> visit) {
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> stack{root};
  while (!stack.empty()) {
    const Node* node = stack.back();
    stack.pop_back();
    if (node == nullptr || !seen.insert(node).second || !visit(node)) continue;
    for (const Term& term : node->terms) stack.push_back(term.monomial);
    for (const Expr operand : node->operands) stack.push_back(operand.node());
  }
}

std::optional<SymbolId> as_symbol(Expr expr) {
  if (is(expr, Kind::kSymbol)) return expr.node()->latest;
  // A symbol with a known remainder is written m*quotient + r.
  if (!is(expr, Kind::kSum) || expr.node()->terms.size() != 1) return std::nullopt;
  const auto [coefficient, quotient] = expr.node()->terms[0];
  if (quotient->kind == Kind::kQuotient && quotient->operands[1] == coefficient &&
      quotient->operands[2] == expr.node()->constant) {
    return quotient->latest;
  }
  return std::nullopt;
}

std::vector<SymbolId> symbols_of(Expr expr) {
  if (expr.is_constant()) return {};
  if (expr.node()->earliest == expr.node()->latest) return {expr.node()->latest};
  std::vector<SymbolId> symbols;
  walk(expr.node(), [&](const Node* node) {
    if (node->kind == Kind::kSymbol) symbols.push_back(node->latest);
    return true;
  });
  std::sort(symbols.begin(), symbols.end());
  return symbols;
}

SymbolId latest_symbol(Expr expr) { return expr.is_constant() ? -1 : expr.node()->latest; }

int64_t printed_size(Expr expr) { return expr.is_constant() ? 3 : expr.node()->printed_size; }

}  // namespace lamina::sym
