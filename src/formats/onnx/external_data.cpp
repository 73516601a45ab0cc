#include "formats/onnx/external_data.h"

#include <charconv>

#include "base/error.h"
#include "formats/wire.h"

namespace lamina::formats::onnx {
namespace {

std::int64_t parse_count(std::string_view key, std::string_view digits) {
  std::int64_t value = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, value);
  if (error != std::errc() || end != last || value < 0) {
    fail<ModelError>("its external data has the {} '{}', which is not a number of bytes", key, digits);
  }
  return value;
}

}  // namespace

const Bytes& ExternalData::open(std::string_view location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  if (location.empty()) fail<ModelError>("its external data has no location");
  if (model_path_.empty()) {
    fail<ModelError>("its data is in the file '{}', so the model must be loaded by its path", location);
  }
  return files_[location] = model_path_.open_data_file(location);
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
  if (size > available - offset) {
    fail<ModelError>("its data file '{}' is truncated: it has {} bytes, but {} are needed from offset {}",
                     location, available, size, offset);
  }
  return {file.view.substr(static_cast<size_t>(offset), static_cast<size_t>(size)), file.owner};
}

}  // namespace lamina::formats::onnx
