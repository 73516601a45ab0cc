#include "formats/model_path.h"

#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/lock.h"
#include "formats/sniff.h"
#include "formats/tensorflow/container.h"

namespace lamina::formats {
namespace {

namespace fs = std::filesystem;

bool climbs_out(const fs::path& relative) {
  return relative.empty() || relative.is_absolute() || *relative.lexically_normal().begin() == "..";
}

/// A model must not be able to read other files of its user, by `..` or by a link. A model hub's cache
/// links both the model and its data into one folder of blobs, so the model's real folder counts too.
fs::path resolve(const fs::path& model, std::string_view location) {
  if (!climbs_out(location) && location.find('\0') == std::string_view::npos) {
    const fs::path folder = fs::canonical(model.parent_path());
    fs::path file = fs::canonical(folder / location);
    if (!climbs_out(file.lexically_relative(folder)) ||
        !climbs_out(file.lexically_relative(fs::canonical(model).parent_path()))) {
      return file;
    }
  }
  fail<ModelError>("its data file '{}' lies outside the model's folder, which is not allowed", location);
}

/// All zeros for anything but a regular file.
struct Stamp {
  std::uint64_t inode = 0;
  std::array<std::int64_t, 3> size_and_time{};
  bool operator==(const Stamp&) const = default;
};

Stamp stamp_of(const fs::path& file) {
  struct stat status {};
  if (::stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return {status.st_ino, {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

}  // namespace

struct ModelPath::Record {
  Stamp own;
  std::mutex mutex;
  std::map<std::string, Stamp> stamps;  ///< By location.
};

ModelPath::ModelPath(const std::string& given)
    : name_(tensorflow::model_file(given)), record_(std::make_shared<Record>()) {
  std::error_code ignored;  // Without a working directory, opening a side file gives the error.
  absolute_ = fs::absolute(name_, ignored).string();
  record_->own = stamp_of(absolute_);
}

void ModelPath::require_unwritten() const {
  if (empty()) return;
  // Another file under the same name leaves the loaded one as it is.
  if (const Stamp now = stamp_of(absolute_); now.inode == record_->own.inode && now != record_->own)
    fail<ModelError>("the file has been overwritten since the model was loaded; load it again");
}

Bytes ModelPath::map_side_file(std::string_view location) const try {
  LAMINA_ASSERT(!empty());
  const fs::path file = resolve(absolute_, location);
  if (!fs::is_regular_file(file)) fail<ModelError>("its data file '{}' is not a regular file", location);
  Bytes contents = map_file(file.string());
  const Stamp stamp = stamp_of(file);
  const Lock lock(record_->mutex);
  if (record_->stamps.emplace(location, stamp).first->second != stamp)
    fail<ModelError>("its data file '{}' has been replaced since the model was loaded; load it again",
                     location);
  return contents;
} catch (const std::system_error& error) {
  fail<ModelError>("cannot read its data file '{}', which belongs beside the model: {}", location,
                   error.code().message());
}

Bytes ModelPath::open_data_file(std::string_view location) const {
  Bytes file = map_side_file(location);
  if (file.view.size() < 1024 && is_git_lfs_pointer(file.view))
    fail<ModelError>("its data file '{}' is a Git LFS pointer; fetch the data with `git lfs pull`", location);
  if (is_html(file.view))
    fail<ModelError>("its data file '{}' is an HTML page; download the raw file instead", location);
  return file;
}

std::vector<std::string> ModelPath::side_files() const {
  std::vector<std::string> locations;
  if (empty()) return locations;
  const Lock lock(record_->mutex);
  for (const auto& entry : record_->stamps) locations.push_back(entry.first);
  return locations;
}

}  // namespace lamina::formats
