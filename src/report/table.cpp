#include "report/table.h"

#include <algorithm>

#include "base/printable.h"

namespace lamina::report {
namespace {

/// One long cell should not push its whole column away.
constexpr size_t kMaxColumnWidth = 60;

}  // namespace

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = one_line(cell);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  rows_.push_back(std::move(cells));
}

std::string Table::section(const std::string& title) const {
  if (rows_.empty()) return {};
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      if (row[column].size() <= kMaxColumnWidth)
        widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string result = title + "\n";
  for (const std::vector<std::string>& row : rows_) {
    for (size_t column = 0; column < row.size(); ++column) {
      result += "  " + row[column];
      if (column + 1 < row.size())
        result.append(widths[column] - std::min(widths[column], row[column].size()), ' ');
    }
    result += '\n';
  }
  return result;
}

}  // namespace lamina::report
