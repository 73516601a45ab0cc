#include "compile/symbols.h"

#include <algorithm>

#include "base/format.h"

namespace lamina::compile {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

bool is_reserved(const std::string& name) {
  constexpr std::string_view kReserved =
      " False None True and as assert async await break class continue def del elif else except finally for "
      "from global if import in is lambda max min nonlocal not or pass raise return try while with yield ";
  return kReserved.find(text(" {} ", name)) != std::string_view::npos;
}

}  // namespace

std::string identifier_for(const std::string& name) {
  std::string result;
  for (const char c : name) {
    if (is_word(c) && (c != '_' || !result.empty())) {
      result += c;
    } else if (!result.empty() && result.back() != '_') {
      result += '_';
    }
  }
  if (result != name && result.ends_with('_')) result.pop_back();
  if (result.empty()) return "dim";
  if (is_digit(result[0])) return "dim_" + result;
  return is_reserved(result) ? result + "_" : result;
}

std::string Symbols::unique(const std::string& name) {
  std::string candidate = name;
  while (!uses_of_name_.emplace(candidate, 1).second) candidate = text("{}_{}", name, ++uses_of_name_[name]);
  return candidate;
}

void Symbols::reserve_name(const std::string& name) {
  if (identifier_for(name) == name) uses_of_name_.emplace(name, 1);
}

Expr Symbols::add_input(Symbol symbol, const std::string& fallback) {
  std::string name = identifier_for(symbol.source_name.empty() ? fallback : symbol.source_name);
  if (name != symbol.source_name) name = unique(name);
  symbols_.push_back(std::move(symbol));
  return context_.new_symbol(name, symbols_.back().declared);
}

void Symbols::end_inputs() {
  input_count_ = size();
  context_.set_input_count(input_count_);
}

Expr Symbols::add_hidden(Symbol symbol, const std::string& hint) {
  symbols_.push_back(std::move(symbol));
  return context_.new_symbol(unique("_" + identifier_for(hint)), symbols_.back().declared);
}

sym::Range Symbols::range(SymbolId id) {
  const sym::Range bare = sym::range_of(context_.symbol(id));
  const sym::Range simplified = sym::range_of(context_.refresh(context_.symbol(id)));
  return {std::max(bare.min, simplified.min), std::min(bare.max, simplified.max)};
}

bool Symbols::reads_elements(Expr expr) const {
  if (is_from_input_sizes(expr)) return false;
  const std::vector<SymbolId> ids = sym::symbols_of(expr);
  return std::any_of(ids.begin(), ids.end(),
                     [&](SymbolId id) { return symbols_[id].origin.kind == Origin::Kind::element; });
}

}  // namespace lamina::compile
