#include "formats/onnx/external_data.h"

#include <charconv>
#include <filesystem>

#include "base/error.h"
#include "formats/sniff.h"
#include "formats/wire.h"

namespace lamina::formats::onnx {
namespace {

namespace fs = std::filesystem;

std::int64_t parse_count(std::string_view key, std::string_view digits) {
  std::int64_t value = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, value);
  if (error != std::errc() || end != last || value < 0) {
    fail<ModelError>("its external data has the {} '{}', which is not a number of bytes", key, digits);
  }
  return value;
}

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

const Bytes& ExternalData::open(std::string_view location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  if (location.empty()) fail<ModelError>("its external data has no location");
  if (model_path_.empty()) {
    fail<ModelError>("its data is in the file '{}', so the model must be loaded by its path", location);
  }
  try {
    const fs::path file = resolve(model_path_, location);
    if (!fs::is_regular_file(file)) fail<ModelError>("its data file '{}' is not a regular file", location);
    return files_[location] = map_file(file.string());
  } catch (const std::system_error& error) {
    fail<ModelError>("cannot read its data file '{}', which belongs beside the model: {}", location,
                     error.code().message());
  }
}

Bytes ExternalData::find(const std::vector<std::string_view>& entries, std::int64_t size) {
  std::string_view location;
  std::int64_t offset = 0;
  for (const std::string_view entry : entries) {
    std::string_view key;
    std::string_view value;
    for_each_field(entry, [&](const Field& field) {
      if (field.number() == 1) key = field.bytes();
      if (field.number() == 2) value = field.bytes();
    });
    if (key == "location") location = value;
    if (key == "offset") offset = parse_count(key, value);
    if (key == "length") size = parse_count(key, value);
  }
  const Bytes& file = open(location);
  const std::int64_t available = std::ssize(file.view);
  if (available < 1024 && is_git_lfs_pointer(file.view)) {
    fail<ModelError>("its data file '{}' is a Git LFS pointer; fetch the data with `git lfs pull`", location);
  }
  if (is_html(file.view))
    fail<ModelError>("its data file '{}' is an HTML page; download the raw file instead", location);
  if (size > available - offset) {
    fail<ModelError>("its data file '{}' is truncated: it has {} bytes, but {} are needed from offset {}",
                     location, available, size, offset);
  }
  return {file.view.substr(static_cast<size_t>(offset), static_cast<size_t>(size)), file.owner};
}

}  // namespace lamina::formats::onnx
