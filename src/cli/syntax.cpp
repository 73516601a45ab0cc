#include "cli/syntax.h"

#include <algorithm>
#include <charconv>

namespace lamina::cli {
namespace {

/// One value of an option.
struct Argument {
  std::string_view option;
  std::string_view value;
  std::string_view expected;

  [[noreturn]] void reject() const {
    throw UsageError(std::string(option).append(" '").append(value).append("': expected ").append(expected));
  }

  /// `fallback` is for empty text, which without one is rejected.
  std::int64_t integer(std::string_view digits, std::optional<std::int64_t> fallback = {}) const {
    if (digits.empty() && fallback) return *fallback;
    std::int64_t number = 0;
    const char* last = digits.data() + digits.size();
    const auto [end, error] = std::from_chars(digits.data(), last, number);
    if (error != std::errc() || end != last) reject();
    return number;
  }

  std::int64_t size(std::string_view digits, std::optional<std::int64_t> fallback = {}) const {
    if (digits.starts_with('-')) reject();
    return integer(digits, fallback);
  }

  /// The two sides of NAME=VALUE. A name may hold an equals sign itself.
  std::pair<std::string, std::string_view> assignment() const {
    const size_t equals = value.rfind('=');
    if (equals == std::string_view::npos || equals == 0) reject();
    return {std::string(value.substr(0, equals)), value.substr(equals + 1)};
  }
};

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// Empty text has no parts.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  if (trim(text).empty()) return parts;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    parts.push_back(trim(text.substr(begin, end - begin)));
    begin = end + 1;
  }
  return parts;
}

void add_dim(std::string_view value, Options& options) {
  const Argument argument{"--dim", value, "NAME=SIZE or NAME=MIN:MAX, such as seq=128 or seq=1:512"};
  const auto [name, range] = argument.assignment();
  const std::vector<std::string_view> ends = split(range, ':');
  if (ends.empty() || ends.size() > 2) argument.reject();
  DimRange dim{argument.size(ends.front(), 0), {}};
  if (!ends.back().empty()) dim.max = argument.size(ends.back());
  if (dim.max && *dim.max < dim.min) argument.reject();
  options.dims[name] = dim;
}

void add_shape(std::string_view value, Options& options) {
  const Argument argument{"--shape", value, "INPUT=DIM,DIM,..., such as image=1,3,height,width"};
  const auto [name, dims] = argument.assignment();
  std::vector<Dim> shape;
  for (const std::string_view dim : split(dims, ',')) {
    if (dim.find_first_not_of("-.0123456789") == std::string_view::npos) {
      shape.emplace_back(argument.size(dim));
    } else {
      shape.emplace_back(std::string(dim));
    }
  }
  options.input_shapes[name] = std::move(shape);
}

size_t rank_of(std::string_view name, const std::vector<TensorInfo>& outputs) {
  if (const TensorInfo* output = find_tensor(outputs, name); output != nullptr && output->shape)
    return output->shape->size();
  throw InputError("`...` in --region needs an output of known rank, which '" + std::string(name) +
                   "' is not");
}

void add_region(std::string_view value, const std::vector<TensorInfo>& outputs, Regions& regions) {
  const Argument argument{"--region", value, "OUTPUT[BEGIN:END, ...], such as 'logits[:, :, 0:64, 128:192]'"};
  value = trim(value);
  const size_t bracket = value.rfind('[');
  if (bracket == std::string_view::npos || !value.ends_with(']')) argument.reject();
  std::string name(value.substr(0, bracket));
  if (name.empty() && outputs.size() != 1) argument.reject();
  if (const TensorInfo* output = name.empty() ? outputs.data() : find_tensor(outputs, name))
    name = output->name;

  std::vector<std::string_view> parts = split(value.substr(bracket + 1, value.size() - bracket - 2), ',');
  if (!parts.empty() && parts.back() == "...") {
    parts.pop_back();
  } else if (const auto dots = std::find(parts.begin(), parts.end(), "..."); dots != parts.end()) {
    const size_t given = parts.size() - 1;
    const size_t whole = std::max(rank_of(name, outputs), given) - given;
    parts.insert(parts.erase(dots), whole, ":");
  }
  std::vector<Slice> slices;
  for (const std::string_view part : parts) {
    const std::vector<std::string_view> ends = split(part, ':');
    if (ends.size() != 2) argument.reject();
    slices.push_back({argument.integer(ends[0], Slice().begin), argument.integer(ends[1], Slice().end)});
  }
  regions[name] = std::move(slices);
}

}  // namespace

Options parse_options(const ModelArguments& arguments) {
  Options options;
  options.threads = arguments.threads;
  options.deterministic = arguments.deterministic;
  options.outputs = arguments.outputs;
  options.signature = arguments.signature;
  options.function = arguments.function;
  try {
    if (arguments.memory_budget) options.memory_budget = parse_bytes(*arguments.memory_budget);
  } catch (const InputError& error) {
    throw UsageError(std::string("--memory-budget: ") + error.what());
  }
  for (const std::string& value : arguments.dims) add_dim(value, options);
  for (const std::string& value : arguments.shapes) add_shape(value, options);
  return options;
}

Regions parse_regions(std::span<const std::string> arguments, const std::vector<TensorInfo>& outputs) {
  Regions regions;
  for (const std::string& value : arguments) add_region(value, outputs, regions);
  return regions;
}

}  // namespace lamina::cli
