#include "formats/side_files.h"

#include <filesystem>

#include "base/error.h"
#include "formats/sniff.h"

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
    const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
    fs::path file = fs::canonical(folder / location);
    if (!climbs_out(file.lexically_relative(folder)) ||
        !climbs_out(file.lexically_relative(fs::canonical(model).parent_path()))) {
      return file;
    }
  }
  fail<ModelError>("its data file '{}' lies outside the model's folder, which is not allowed", location);
}

}  // namespace

Bytes map_side_file(const std::string& model_path, std::string_view location) try {
  const fs::path file = resolve(model_path, location);
  if (!fs::is_regular_file(file)) fail<ModelError>("its data file '{}' is not a regular file", location);
  return map_file(file.string());
} catch (const std::system_error& error) {
  fail<ModelError>("cannot read its data file '{}', which belongs beside the model: {}", location,
                   error.code().message());
}

Bytes open_data_file(const std::string& model_path, std::string_view location) {
  Bytes file = map_side_file(model_path, location);
  if (file.view.size() < 1024 && is_git_lfs_pointer(file.view))
    fail<ModelError>("its data file '{}' is a Git LFS pointer; fetch the data with `git lfs pull`", location);
  if (is_html(file.view))
    fail<ModelError>("its data file '{}' is an HTML page; download the raw file instead", location);
  return file;
}

}  // namespace lamina::formats
