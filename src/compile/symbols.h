#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "symbolic/context.h"

namespace lamina::compile {

using sym::Expr;
using sym::SymbolId;

/// A place where a number can be read once a value exists.
struct Origin {
  enum class Kind : std::uint8_t { none, dim, element, length, presence };
  Kind kind = Kind::none;
  ValueId value = kNoValue;  ///< None inside a subgraph, which is compiled with symbols of its own.
  int index = 0;             ///< The axis, or the element.
};

struct Symbol {
  Origin origin;  ///< `none` for a size that is simply unknown.
  sym::Range declared;
  std::string source_name;    ///< For an input's dim: its name in the file or in the options.
  std::optional<Expr> bound;  ///< For a size that depends on data: the most that it can be.
  std::string why;            ///< For any but an input's dim: why it is not a formula of the input sizes.
  std::string node;
};

/// A context, with the meaning of each of its symbols. The dims of the inputs come first.
class Symbols {
 public:
  sym::Context& context() { return context_; }
  const std::string& name(SymbolId id) const { return context_.name(id); }
  const Symbol& operator[](SymbolId id) const { return symbols_[id]; }
  Symbol& operator[](SymbolId id) { return symbols_[id]; }
  SymbolId size() const { return static_cast<SymbolId>(symbols_.size()); }
  SymbolId input_count() const { return input_count_; }

  /// Keeps a name that is already fit for a symbol from being given to any other.
  void reserve_name(const std::string& name);
  /// Takes a name for an input's dim: its source name if that is fit, else one like that or like `fallback`.
  std::string claim_name(const std::string& source_name, const std::string& fallback);
  Expr add_input(Symbol symbol, const std::string& name);
  void end_inputs();
  /// Its name is `_` and a form of `hint`.
  Expr add_hidden(Symbol symbol, const std::string& hint);

  /// The symbol's bounds, by all that has been learnt.
  sym::Range range(SymbolId id);
  bool is_from_input_sizes(Expr expr) const { return sym::latest_symbol(expr) < input_count_; }
  bool reads_elements(Expr expr) const;

 private:
  std::string unique(const std::string& name);

  sym::Context context_;
  std::vector<Symbol> symbols_;
  std::unordered_map<std::string, int> uses_of_name_;
  SymbolId input_count_ = 0;
};

/// The name itself if Python would take it as a variable that does not start with `_`, else one like it.
std::string identifier_for(const std::string& name);

}  // namespace lamina::compile
