#pragma once

#include <mutex>
#include <unordered_map>

#include "base/mapped_file.h"
#include "formats/model_path.h"
#include "lamina/lamina.hpp"
#include "runtime/executable.h"

namespace lamina::api {

/// Throws InputError for options that are out of range.
std::shared_ptr<runtime::Engine> make_engine(const Options& options);

/// What both the C++ and the C interface hold of a model.
struct LoadedModel {
  /// `first` is another compilation of the same source, whose files this one shares.
  LoadedModel(const Source& source, const Options& options, std::shared_ptr<runtime::Engine> shared,
              const LoadedModel* first = nullptr);

  /// An input or an overridable one, or null.
  const TensorInfo* find_input(const std::string& name) const;
  /// These throw InputError.
  size_t input_index(const std::string& name) const;
  size_t output_index(const std::string& name) const;
  /// By input.
  std::vector<Data> arguments(const Feeds& feeds, const RunOptions& options) const;
  /// By output, or empty for all of them whole.
  std::vector<runtime::OutputWish> wishes(const Regions& regions) const;

  // For reports that need the graph as it was imported.
  Source origin;
  Options load_options;
  Bytes file;
  formats::ModelPath path;
  std::vector<TensorInfo> overridable;

  const std::shared_ptr<runtime::Engine> engine_owner;
  runtime::Engine& engine = *engine_owner;
  runtime::Executable executable;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;

 private:
  // By exact name. A decoder has hundreds of each, and every call looks them up.
  std::unordered_map<std::string, size_t> input_indices_;
  std::unordered_map<std::string, size_t> output_indices_;
};

}  // namespace lamina::api

struct [[gnu::visibility("hidden")]] lamina::Model::Impl : api::LoadedModel {
  using LoadedModel::LoadedModel;

  /// If some feeds override constants: the model that has those as inputs, compiled when first needed.
  std::optional<Model> variant_for(const Feeds& feeds) const;

 private:
  mutable std::mutex variants_mutex_;
  mutable std::map<std::vector<std::string>, Model> variants_;
};
