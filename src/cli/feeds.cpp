#include "cli/feeds.h"

#include <algorithm>
#include <cctype>
#include <random>

#include "cli/elements.h"

namespace lamina::cli {
namespace {

/// The feeds of `-i FILE`. A sole array is for the input of its name, or else for the sole input.
Feeds read_unnamed(const Model& model, const std::string& path) {
  Feeds arrays = load_arrays(path);
  if (arrays.size() > 1) return arrays;
  const auto& [name, tensor] = *arrays.begin();
  if (find_tensor(model.inputs(), name) != nullptr ||
      find_tensor(model.overridable_inputs(), name) != nullptr)
    return arrays;
  std::vector<std::string> needed;
  for (const TensorInfo& input : model.inputs()) {
    if (input.is_needed || model.inputs().size() == 1) needed.push_back(input.name);
  }
  if (needed.size() != 1)
    throw UsageError("-i '" + path + "': expected NAME=FILE, to say which input this is");
  return {{needed[0], tensor}};
}

/// The feed of `-i NAME=FILE`: the file's sole array, or the one of that name.
Feeds read_named(const std::string& name, const std::string& path) {
  const Feeds arrays = load_arrays(path);
  const auto found = arrays.size() == 1 ? arrays.begin() : arrays.find(name);
  if (found != arrays.end()) return {{name, found->second}};
  std::string names;
  for (const auto& array : arrays) names += (names.empty() ? "'" : ", '") + array.first + "'";
  throw InputError(path + ": it has no array named '" + name + "'; its arrays are " + names);
}

Feeds read_feeds(const Model& model, const std::vector<std::string>& arguments) {
  Feeds feeds;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    const Feeds more = equals == std::string::npos
                           ? read_unnamed(model, argument)
                           : read_named(argument.substr(0, equals), argument.substr(equals + 1));
    for (const auto& [name, tensor] : more) {
      const TensorInfo* input = find_tensor(model.inputs(), name);
      if (!feeds.emplace(input != nullptr ? input->name : name, tensor).second)
        throw UsageError("-i gives the input '" + name + "' twice");
    }
  }
  return feeds;
}

/// The sizes that the given inputs imply, so that made-up ones can match them.
DimValues implied_sizes(const std::vector<TensorInfo>& inputs, const Feeds& feeds) {
  DimValues sizes;
  for (const TensorInfo& input : inputs) {
    const auto given = feeds.find(input.name);
    if (given == feeds.end() || !input.shape) continue;
    const std::vector<std::int64_t>& shape = given->second.shape();
    for (size_t axis = 0; axis < std::min(shape.size(), input.shape->size()); ++axis) {
      if (const auto* name = std::get_if<std::string>(&(*input.shape)[axis])) sizes[*name] = shape[axis];
    }
  }
  return sizes;
}

/// Adds the names in a dim's expression that `names` does not have yet.
void collect_names(std::string_view expression, std::vector<std::string>& names) {
  constexpr std::string_view kKeywords[] = {"min", "max", "if", "else", "and", "or"};
  for (size_t begin = 0; begin < expression.size();) {
    const size_t end = std::min(expression.find_first_of(" +-*/%(),<>=!", begin), expression.size());
    const std::string_view word = expression.substr(begin, end - begin);
    begin = end + 1;
    if (word.empty() || std::isdigit(static_cast<unsigned char>(word[0])) != 0) continue;
    if (std::find(std::begin(kKeywords), std::end(kKeywords), word) != std::end(kKeywords)) continue;
    if (std::find(names.begin(), names.end(), word) == names.end()) names.emplace_back(word);
  }
}

/// Floats lie in [-1, 1). Integers are 0 or 1, which is a valid index into any table. Masks, lengths and
/// flags are all ones, so that nothing is skipped.
Tensor make_up(const TensorInfo& input, std::vector<std::int64_t> shape, std::mt19937& random) {
  const bool ones =
      input.name.find("mask") != std::string::npos || (shape.size() <= 1 && !holds_floats(input.dtype));
  Tensor tensor(input.dtype, std::move(shape));
  const std::int64_t count = tensor.size();
  for (std::int64_t index = 0; index < count; ++index) {
    const auto byte = static_cast<int>(random() & 0xff);
    const double value = holds_floats(input.dtype) ? (byte - 128) / 128.0 : byte % 2;
    set_element(tensor, index, ones ? 1 : value);
  }
  return tensor;
}

void make_up_missing(const std::vector<TensorInfo>& inputs, Feeds& feeds) {
  const DimValues sizes = implied_sizes(inputs, feeds);
  std::vector<std::pair<const TensorInfo*, std::vector<std::int64_t>>> missing;
  std::vector<std::string> unsized;
  for (const TensorInfo& input : inputs) {
    if (feeds.contains(input.name) || !input.is_needed) continue;
    if (!input.shape) {
      throw InputError("the model declares no shape for input '" + input.name + "'; give one with --shape " +
                       input.name + "=DIM,DIM,...");
    }
    std::vector<std::int64_t> shape;
    for (const Dim& dim : *input.shape) {
      if (const auto* size = std::get_if<std::int64_t>(&dim)) {
        shape.push_back(*size);
      } else if (const auto implied = sizes.find(std::get<std::string>(dim)); implied != sizes.end()) {
        shape.push_back(implied->second);
      } else {
        collect_names(std::get<std::string>(dim), unsized);
      }
    }
    missing.emplace_back(&input, std::move(shape));
  }
  if (!unsized.empty()) {
    std::string message = "made-up inputs need a size for each dim; add";
    for (const std::string& name : unsized) message.append(" --dim ").append(name).append("=SIZE");
    throw InputError(message);
  }
  std::mt19937 random;
  for (auto& [input, shape] : missing) feeds[input->name] = make_up(*input, std::move(shape), random);
}

}  // namespace

Feeds gather_feeds(const Model& model, const CallArguments& call) {
  Feeds feeds = read_feeds(model, call.inputs);
  if (call.random) make_up_missing(model.inputs(), feeds);
  std::string options;
  for (const TensorInfo& input : model.inputs()) {
    if (input.is_needed) options.append(" -i ").append(input.name).append("=FILE.npy");
  }
  if (feeds.empty() && !options.empty()) throw InputError("no inputs were given; add --random, or" + options);
  return feeds;
}

}  // namespace lamina::cli
