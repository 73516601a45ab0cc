#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"

namespace lamina::formats {

/// Where a model lies, and so the way to the other files that belong to it. Copies share a record of the
/// files that they have opened, so a model that is imported again cannot get newer weights unnoticed.
class ModelPath {
 public:
  /// That of a model given as bytes.
  ModelPath() = default;
  /// `given` is the path of the file or of its SavedModel's folder, or is empty.
  explicit ModelPath(const std::string& given);

  bool empty() const { return name_.empty(); }
  /// The path of the file, for messages.
  const std::string& name() const { return name_; }
  /// The same, whatever the working directory becomes.
  const std::string& absolute() const { return absolute_; }

  /// `location` starts from the folder of the model's file, and must stay inside it. Throws ModelError, also
  /// for a file that has changed since it was first opened.
  Bytes map_side_file(std::string_view location) const;
  /// The same, and refuses a Git LFS pointer or an HTML page in the file's place.
  Bytes open_data_file(std::string_view location) const;
  /// The locations that have been opened.
  std::vector<std::string> side_files() const;

  /// Throws ModelError if the model's own file has been written to in place since this was made.
  void require_unwritten() const;

 private:
  struct Record;

  std::string name_;
  std::string absolute_;
  std::shared_ptr<Record> record_;
};

}  // namespace lamina::formats
