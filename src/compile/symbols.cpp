#include "compile/symbols.h"

#include <algorithm>

#include "base/format.h"

namespace lamina::compile {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

/// The letters of widely used scripts that Python takes in a name and does not normalise to others.
constexpr std::pair<char32_t, char32_t> kLetters[] = {
    {0xC0, 0xD6},     {0xD8, 0xF6},     {0xF8, 0x131},    {0x134, 0x13E},   {0x141, 0x148},
    {0x14A, 0x17E},   {0x180, 0x1C3},   {0x1CD, 0x1F0},   {0x1F4, 0x24F},   {0x388, 0x38A},
    {0x38E, 0x3A1},   {0x3A3, 0x3CE},   {0x400, 0x481},   {0x48A, 0x52F},   {0x5D0, 0x5EA},
    {0x620, 0x64A},   {0x1E00, 0x1E99}, {0x1E9C, 0x1EFF}, {0x3041, 0x3096}, {0x30A1, 0x30FA},
    {0x30FC, 0x30FE}, {0x3400, 0x4DB5}, {0x4E00, 0x9FCC}, {0xAC00, 0xD7A3}};

/// The length in bytes of such a letter at the start of UTF-8 text, or 0.
size_t letter_length(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest[0]);
  const size_t length = (lead & 0xE0) == 0xC0 ? 2 : (lead & 0xF0) == 0xE0 ? 3 : 0;
  if (length == 0 || rest.size() < length) return 0;
  char32_t code = lead & 0x1F;
  for (const char c : rest.substr(1, length - 1)) {
    if ((c & 0xC0) != 0x80) return 0;
    code = code << 6 | (c & 0x3F);
  }
  const bool is_overlong = length == 3 && code < 0x800;
  const auto holds_it = [&](const auto& range) { return code >= range.first && code <= range.second; };
  return !is_overlong && std::any_of(std::begin(kLetters), std::end(kLetters), holds_it) ? length : 0;
}

bool is_reserved(const std::string& name) {
  constexpr std::string_view kReserved =
      " False None True and as assert async await break class continue def del elif else except finally for "
      "from global if import in is lambda max min nonlocal not or pass raise return try while with yield ";
  return kReserved.find(text(" {} ", name)) != std::string_view::npos;
}

}  // namespace

std::string identifier_for(const std::string& name) {
  std::string result;
  for (size_t at = 0; at < name.size(); ++at) {
    const char c = name[at];
    if (const size_t length = letter_length(std::string_view(name).substr(at))) {
      result.append(name, at, length);
      at += length - 1;
    } else if (is_word(c) && (c != '_' || !result.empty())) {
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

std::string Symbols::claim_name(const std::string& source_name, const std::string& fallback) {
  const std::string name = identifier_for(source_name.empty() ? fallback : source_name);
  return name == source_name ? name : unique(name);
}

Expr Symbols::add_input(Symbol symbol, const std::string& name) {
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
