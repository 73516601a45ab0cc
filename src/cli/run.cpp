#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "cli/commands.h"
#include "cli/elements.h"
#include "cli/feeds.h"
#include "cli/json.h"
#include "cli/syntax.h"

namespace lamina::cli {
namespace {

/// File systems allow 255 bytes, and a suffix must still fit.
constexpr size_t kMaxFileName = 200;

std::string safe_stem(std::string name) {
  name.resize(std::min(name.size(), kMaxFileName));
  std::replace_if(
      name.begin(), name.end(), [](unsigned char code) { return code == '/' || code < 0x20; }, '_');
  return name;
}

/// A file in `folder` for each output. A name that had to be changed gives way to one that did not.
std::vector<std::string> choose_files(const std::vector<NamedTensor>& outputs,
                                      const std::filesystem::path& folder) {
  std::set<std::string> taken;
  for (const NamedTensor& output : outputs) taken.insert(output.name);
  std::vector<std::string> files;
  for (const NamedTensor& output : outputs) {
    const std::string stem = safe_stem(output.name);
    std::string unique = stem;
    for (int suffix = 2; stem != output.name && !taken.insert(unique).second; ++suffix) {
      unique = stem + '_' + std::to_string(suffix);
    }
    files.push_back((folder / (unique + ".npy")).string());
  }
  return files;
}

void create_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error(folder + ": cannot create the folder: " + error.message());
}

std::string statistics(const Tensor& tensor) {
  const std::int64_t count = tensor.size();
  if (count == 0) return "empty";
  if (count == 1) return number_text(element(tensor, 0));
  double low = INFINITY;
  double high = -low;
  double sum = 0;
  std::int64_t nans = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const double value = element(tensor, index);
    if (std::isnan(value)) {
      ++nans;
      continue;
    }
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
  }
  if (nans == count) return "all NaN";
  return "min " + number_text(low) + ", mean " + number_text(sum / static_cast<double>(count - nans)) +
         ", max " + number_text(high) + (nans > 0 ? ", " + std::to_string(nans) + " NaN" : "");
}

}  // namespace

void run(const ModelArguments& model, const CallArguments& call, const std::string& output_folder) {
  const Model loaded = Model::load(Source::file(model.path), parse_options(model));
  RunOptions options;
  options.regions = parse_regions(call.regions, loaded.outputs());
  const Feeds feeds = gather_feeds(loaded, call);
  const bool save = !output_folder.empty();
  if (save) create_folder(output_folder);
  const std::vector<NamedTensor> outputs = loaded.run(feeds, options);

  const std::vector<std::string> files = choose_files(outputs, output_folder);
  Json described = Json::object();
  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto& [name, tensor, sequence] = outputs[index];
    if (!tensor) throw UnsupportedError("output '" + name + "' is not a tensor; choose others with --output");
    if (save) save_npy(files[index], tensor);
    if (model.json) {
      described[name] = {{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
      if (save) described[name]["file"] = files[index];
    } else {
      print(name + ": " + std::string(name_of(tensor.dtype())) + ' ' + shape_text(tensor.shape()) +
            (save ? " -> " + files[index] : "  " + statistics(tensor)));
    }
  }
  if (model.json) print_json({{"outputs", described}});
}

}  // namespace lamina::cli
