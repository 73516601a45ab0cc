#pragma once

namespace lamina {
class ThreadPool;
}

namespace lamina::compile {

struct Settings {
  ThreadPool* pool = nullptr;
  bool deterministic = false;
  /// False for a program that will be planned but never run: large constants then fold to placeholders.
  bool reads_weights = true;
  /// Makes no assumptions: for the rare inputs that break those of the usual compilation.
  bool cautious = false;
  /// See ops::Builder::is_frugal.
  bool frugal = false;
  /// False for a subgraph, whose results may be its arguments or its constants.
  bool detaches_outputs = true;
};

}  // namespace lamina::compile
