#pragma once

#include <optional>
#include <string>
#include <string_view>

// What is often given in place of a TensorFlow model, and what to do about it.
namespace lamina::formats::tensorflow {

/// Text graphs, Keras's files, and the parts of a checkpoint.
std::optional<std::string_view> describe_contents(std::string_view contents);

/// For what only its name or its neighbours give away: a folder without a saved_model.pb, a checkpoint's
/// prefix or shard, or another part of a SavedModel.
std::optional<std::string> describe_path(const std::string& path);

}  // namespace lamina::formats::tensorflow
