#include "cli/output_files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "cli/interrupt.h"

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
std::map<std::string, std::string> choose_files(const std::vector<TensorInfo>& outputs,
                                                const std::filesystem::path& folder) {
  std::set<std::string> taken;
  for (const TensorInfo& output : outputs) taken.insert(output.name);
  std::map<std::string, std::string> files;
  for (const TensorInfo& output : outputs) {
    const std::string stem = safe_stem(output.name);
    std::string unique = stem;
    for (int suffix = 2; stem != output.name && !taken.insert(unique).second; ++suffix) {
      unique = stem + '_' + std::to_string(suffix);
    }
    files.emplace(output.name, (folder / (unique + ".npy")).string());
  }
  return files;
}

void create_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error(folder + ": cannot create the folder: " + error.message());
}

}  // namespace

OutputFiles::OutputFiles(const std::string& folder, const std::vector<TensorInfo>& outputs)
    : paths_(choose_files(outputs, folder)) {
  create_folder(folder);
}

Tensor OutputFiles::reserve(const TensorInfo& output, const std::vector<std::int64_t>& shape) {
  const std::string& path = path_of(output.name);
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored)) return {};
  Uninterrupted section;
  const NpyWriter& writer = writers_.try_emplace(output.name, path, output.dtype, shape).first->second;
  section.remove_on_interrupt(writer.temporary_path());
  return writer.tensor();
}

void OutputFiles::save(const std::string& name, const Tensor& tensor) {
  const std::string& path = path_of(name);
  std::error_code ignored;
  if (const auto writer = writers_.find(name); writer != writers_.end()) {
    writer->second.commit();
  } else if (std::filesystem::is_other(path, ignored)) {
    save_npy(path, tensor);  // A pipe may block for ever, and needs no temporary file.
  } else {
    const Uninterrupted section;
    save_npy(path, tensor);
  }
}

}  // namespace lamina::cli
