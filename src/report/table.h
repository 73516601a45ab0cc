#pragma once

#include <string>
#include <vector>

namespace lamina::report {

/// Text in aligned columns. Cells are escaped, so they may hold names from a model.
class Table {
 public:
  void add(std::vector<std::string> cells);
  bool empty() const { return rows_.empty(); }
  /// The title, then the indented rows. Nothing, if there are none.
  std::string section(const std::string& title) const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace lamina::report
