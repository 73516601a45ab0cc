#include "symbolic/context.h"

#include "base/error.h"
#include "symbolic/learn.h"

namespace lamina::sym {

Context::Context() : state_(std::make_unique<State>()) {}
Context::~Context() = default;

Expr Context::new_symbol(std::string name, Range range) {
  const SymbolId symbol = symbol_count();
  const Node& node = state_->nodes.emplace_back(Node{.state = state_.get(),
                                                     .id = static_cast<std::uint32_t>(state_->nodes.size()),
                                                     .earliest = symbol,
                                                     .latest = symbol,
                                                     .symbol_bits = std::uint64_t{1} << (symbol % 64),
                                                     .printed_size = static_cast<int64_t>(name.size())});
  state_->symbols.push_back({std::move(name), range, &node});
  return Expr::of(&node);
}

SymbolId Context::symbol_count() const { return static_cast<SymbolId>(state_->symbols.size()); }

const std::string& Context::name(SymbolId symbol) const {
  LAMINA_ASSERT(symbol >= 0 && symbol < symbol_count());
  return state_->symbols[symbol].name;
}

Expr Context::symbol(SymbolId symbol) const {
  LAMINA_ASSERT(symbol >= 0 && symbol < symbol_count());
  return Expr::of(state_->symbols[symbol].node);
}

bool Context::learn(Expr condition) { return sym::learn(condition); }

void Context::set_input_count(SymbolId count) { state_->input_count = count; }

Expr Context::refresh(Expr expr) { return sym::refresh(expr); }

Expr Context::substitute(Expr expr, SymbolId symbol, Expr replacement) {
  const Node* replaced = this->symbol(symbol).node();
  return sym::refresh(transform(expr, [&](const Node* node, FunctionRef<Expr(Expr)> image) {
    if (node == replaced) return replacement;
    return (node->symbol_bits & replaced->symbol_bits) == 0 ? Expr::of(node) : rebuild(node, image);
  }));
}

Context::Scope::Scope(Context& context) : context_(context) {
  context_.state_->scopes.push_back(context_.state_->checkpoint());
}

Context::Scope::~Scope() {
  State& state = *context_.state_;
  state.roll_back(state.scopes.back());
  state.scopes.pop_back();
}

}  // namespace lamina::sym
