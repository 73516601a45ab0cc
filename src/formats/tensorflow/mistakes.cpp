#include "formats/tensorflow/mistakes.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/format.h"
#include "formats/tensorflow/container.h"
#include "formats/tensorflow/table.h"

namespace lamina::formats::tensorflow {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCheckpoint =
    "this is a TensorFlow checkpoint, which has variables but no graph; restore it into its model and export "
    "that with tf.saved_model.save, or give the checkpoint's .meta file if it has one";
constexpr std::string_view kKeras =
    "this is a Keras model, which needs Keras to build its graph; export a SavedModel with "
    "keras.models.load_model(FILE).export(FOLDER), and give that folder";
constexpr std::string_view kHdf5 =
    "this is an HDF5 file, such as a Keras model or its weights; load it in Keras, export a SavedModel with "
    "model.export(FOLDER), and give that folder";
constexpr std::string_view kTextGraph =
    "this is a GraphDef in text form; write it in binary: read it with text_format.Parse(text, "
    "tf.compat.v1.GraphDef()), and save it with tf.io.write_graph(..., as_text=False)";
constexpr std::string_view kTextSavedModel =
    "this is a SavedModel in text form; save it again without as_text=True, or read saved_model.pbtxt with "
    "text_format.Parse(text, saved_model_pb2.SavedModel()) and write its SerializeToString() as "
    "saved_model.pb";
constexpr std::string_view kTextMetaGraph =
    "this is a MetaGraphDef in text form; export it again without as_text=True";

/// The name of the first field, if this is a protocol buffer in text form.
std::string_view first_text_field(std::string_view contents) {
  const auto skip = [&](size_t count) { contents.remove_prefix(std::min(count, contents.size())); };
  constexpr std::string_view kSpace = " \t\r\n";
  contents = contents.substr(0, size_t{1} << 14);
  for (skip(contents.find_first_not_of(kSpace)); contents.starts_with('#');
       skip(contents.find_first_not_of(kSpace)))
    skip(contents.find('\n'));
  const std::string_view name = contents.substr(0, contents.find_first_of(" {:"));
  skip(contents.find_first_not_of(' ', name.size()));
  return contents.starts_with('{') || contents.starts_with(':') ? name : "";
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::optional<std::string> describe_folder(const fs::path& folder) {
  if (is_present(folder / "saved_model.pbtxt")) return std::string(kTextSavedModel);
  if (is_present(folder / "model.weights.h5") && is_present(folder / "config.json"))
    return std::string(kKeras);
  std::vector<std::string> inner;
  bool has_checkpoint = false;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (is_present(entry->path() / kSavedModelFile)) inner.push_back(entry->path().string());
    has_checkpoint |= entry->path().extension() == ".index";
  }
  if (!inner.empty()) {
    // Versions are numbers, so this is the newest.
    const auto is_before = [](const std::string& a, const std::string& b) {
      return a.size() != b.size() ? a.size() < b.size() : a < b;
    };
    return text("this folder is no SavedModel, but holds {}; give {} '{}'",
                inner.size() == 1 ? "one" : text("{} of them", inner.size()),
                inner.size() == 1 ? "the path" : "one, such as", *std::ranges::max_element(inner, is_before));
  }
  if (is_present(folder / "variables" / "variables.index"))
    return text("this SavedModel has no {}; copy or download its whole folder", kSavedModelFile);
  return has_checkpoint ? std::optional(std::string(kCheckpoint)) : std::nullopt;
}

/// The SavedModel of which this is one of the other parts; empty if there is none.
fs::path owner_of(const fs::path& path) {
  std::error_code ignored;
  fs::path part = fs::absolute(path, ignored).lexically_normal();
  if (!part.has_filename() || (part.stem() == "variables" && part.parent_path().filename() == "variables"))
    part = part.parent_path();
  const fs::path name = part.filename();
  const bool is_part = name == "variables" || name == "keras_metadata.pb" || name == "fingerprint.pb";
  return is_part && is_present(part.parent_path() / kSavedModelFile) ? part.parent_path() : fs::path();
}

}  // namespace

std::optional<std::string_view> describe_contents(std::string_view contents) {
  if (contents.starts_with("\x89HDF")) return kHdf5;
  // A zip archive lists its files at its end.
  const std::string_view end = contents.substr(contents.size() - std::min<size_t>(contents.size(), 4096));
  if (contents.starts_with("PK\x03\x04") && end.find("model.weights.") != std::string_view::npos)
    return kKeras;
  const std::string_view field = first_text_field(contents);
  if (field == "node" || field == "library" || field == "versions") return kTextGraph;
  if (field == "saved_model_schema_version" || field == "meta_graphs") return kTextSavedModel;
  if (field == "meta_info_def") return kTextMetaGraph;
  if (field == "model_checkpoint_path" || is_table(contents)) return kCheckpoint;
  return std::nullopt;
}

std::optional<std::string> describe_path(const std::string& path) {
  if (path.empty()) return std::nullopt;
  if (const fs::path owner = owner_of(path); !owner.empty())
    return text("this is only a part of a SavedModel; give its folder, '{}'", owner.string());
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return describe_folder(path);
  const std::string extension = fs::path(path).extension().string();
  const bool is_shard = extension.starts_with(".data-") && extension.find("-of-") != std::string::npos;
  if (is_present(path) ? is_shard : is_present(path + ".index")) return std::string(kCheckpoint);
  return std::nullopt;
}

}  // namespace lamina::formats::tensorflow
