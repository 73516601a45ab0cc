#include "report/similar_names.h"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace lamina::report {
namespace {

constexpr size_t kMaxSuggestions = 3;
/// Comparing names takes quadratic time, so only their ends are compared.
constexpr size_t kLongestCompared = 200;

std::string folded(std::string_view name) {
  std::string result(name.substr(name.size() - std::min(name.size(), kLongestCompared)));
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

/// Swapping two neighbours counts as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> similar_names(std::string_view name, std::span<const std::string> names) {
  const std::string wanted = folded(name);
  std::vector<std::pair<size_t, size_t>> ranked;
  for (size_t index = 0; index < names.size(); ++index) {
    const std::string candidate = folded(names[index]);
    const size_t distance = edit_distance(wanted, candidate);
    const bool holds_it = wanted.size() > 2 && candidate.find(wanted) != std::string::npos;
    if (holds_it || distance <= (wanted.size() + 1) / 3) ranked.emplace_back(distance, index);
  }
  std::sort(ranked.begin(), ranked.end());
  ranked.resize(std::min(ranked.size(), kMaxSuggestions));
  std::vector<std::string> similar;
  similar.reserve(ranked.size());
  for (const auto& [distance, index] : ranked) similar.push_back(names[index]);
  return similar;
}

}  // namespace lamina::report
