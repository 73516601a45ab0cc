#include "cli/output_files.h"

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/printable.h"
#include "cli/interrupt.h"

namespace lamina::cli {
namespace {

/// File systems allow 255 bytes, and a suffix must still fit.
constexpr size_t kMaxFileName = 200;

/// Each reserved file takes a descriptor and a mapping, and a dump may have thousands.
size_t most_reserved_files() {
  constexpr rlim_t kMostDescriptors = 32768;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return 0;
  const rlimit raised{std::max(limit.rlim_cur, std::min(limit.rlim_max, kMostDescriptors)), limit.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return std::min(limit.rlim_cur, kMostDescriptors) / 2;
}

std::string safe_stem(std::string_view name) {
  std::string stem = replace_unprintable(name.substr(0, kMaxFileName), '_');
  std::replace(stem.begin(), stem.end(), '/', '_');
  return stem;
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
    : paths_(choose_files(outputs, folder)), most_writers_(most_reserved_files()) {
  create_folder(folder);
}

Tensor OutputFiles::reserve(const TensorInfo& output, const std::vector<std::int64_t>& shape) {
  const std::string& path = path_of(output.name);
  std::error_code ignored;
  if (writers_.size() >= most_writers_ || std::filesystem::is_other(path, ignored)) return {};
  Uninterrupted section;
  const NpyWriter& writer = writers_.try_emplace(output.name, path, output.dtype, shape).first->second;
  section.remove_on_interrupt(writer.temporary_path());
  return writer.tensor();
}

void OutputFiles::save(const std::string& name, const Tensor& tensor) {
  const std::string& path = path_of(name);
  if (const auto writer = writers_.find(name); writer != writers_.end()) {
    writer->second.commit();
  } else {
    write_uninterrupted(path, [&] { save_npy(path, tensor); });
  }
}

}  // namespace lamina::cli
