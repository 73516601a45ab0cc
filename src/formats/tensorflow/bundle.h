#pragma once

#include "base/box.h"
#include "base/mapped_file.h"
#include "formats/model_path.h"
#include "formats/tensorflow/table.h"
#include "lamina/tensor.hpp"

namespace lamina::formats::tensorflow {

/// A checkpoint: PREFIX.index, and the shards PREFIX.data-00000-of-0000N. All of it throws ModelError.
class Bundle {
 public:
  /// `prefix` starts from the folder of the model's file.
  Bundle(ModelPath model_path, std::string prefix);

  bool contains(std::string_view key) const { return !key.empty() && table_.contains(key); }

  /// A tensor, or the part of it that a saver describes as "6 4 2,3:-": the whole shape, and then a start and
  /// a length for each axis. It refers to the mapped shard, unless it was saved in several pieces. A complex
  /// tensor gets a last axis of 2.
  Tensor read(std::string_view key, std::string_view part = {});
  /// The value of a scalar of type string.
  std::string_view read_string(std::string_view key);

 private:
  struct Entry;

  Entry entry_of(std::string_view key) const;
  Bytes contents_of(const Entry& entry);
  Tensor map_tensor(const Entry& entry);
  Tensor assemble(std::string_view key, const Entry& whole, const Box& box);

  ModelPath model_path_;
  std::string prefix_;
  Table table_;
  int64_t shard_count_ = 0;
  std::map<int64_t, Bytes> shards_;
};

}  // namespace lamina::formats::tensorflow
