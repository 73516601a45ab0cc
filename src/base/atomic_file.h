#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace lamina {

/// A new file under a temporary name, which is removed unless it is committed. Throws std::system_error.
class PendingFile {
 public:
  explicit PendingFile(const std::string& path);
  ~PendingFile();

  const Descriptor& descriptor() const { return file_; }
  const std::string& path() const { return path_; }
  const std::string& temporary_path() const { return temporary_; }

  /// Puts it in the place of whatever is at `path`, at one stroke.
  void commit();

 private:
  std::string path_;
  std::string temporary_;
  Descriptor file_;
  bool is_committed_ = false;
};

/// Writes `pieces`, one after another, as the file `path`. It appears only once it is whole: on failure an
/// older file stays as it was, and so does any mapping of it on success. Throws std::system_error.
void write_file_atomically(const std::string& path, std::span<const std::string_view> pieces);

}  // namespace lamina
