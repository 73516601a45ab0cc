#include "report/table.h"

#include <algorithm>

#include "base/format.h"

namespace lamina::report {
namespace {

/// One long cell should not push its whole column away.
constexpr size_t kMaxColumnWidth = 60;

}  // namespace

void Table::add(std::vector<std::string> cells) {
  // Names come from the model, and must not steer the terminal.
  for (std::string& cell : cells) {
    std::string escaped;
    for (const char character : cell) {
      const auto code = static_cast<unsigned char>(character);
      escaped += code < 0x20 || code == 0x7F ? text("\\u{:04x}", int{code}) : std::string(1, character);
    }
    cell = std::move(escaped);
  }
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
