#pragma once

#include "base/mapped_file.h"
#include "lamina/lamina.hpp"
#include "runtime/executable.h"

namespace lamina {

struct [[gnu::visibility("hidden")]] Model::Impl {
  Impl(const Source& source, const Options& options);

  /// By input.
  std::vector<Data> arguments(const Feeds& feeds, const RunOptions& options) const;
  /// By output, or empty for all of them whole.
  std::vector<runtime::OutputWish> wishes(const Regions& regions) const;
  void add_targets(const Feeds& feeds, const RunOptions& options,
                   std::vector<runtime::OutputWish>& result) const;

  // For reports that need the graph as it was imported.
  Source origin;
  Options load_options;
  Bytes file;

  runtime::Engine engine;
  runtime::Executable executable;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

}  // namespace lamina
