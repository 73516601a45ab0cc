#pragma once

// What the C interface's handles stand for.

#include "api/model.h"
#include "api/operators.h"

struct lamina_context {
  explicit lamina_context(const lamina::Options& given)
      : options(given), engine(lamina::api::make_engine(given)), operators(*engine, given.cache_capacity) {}

  const lamina::Options options;
  const std::shared_ptr<lamina::runtime::Engine> engine;
  lamina::api::Operators operators;
};

struct lamina_model {
  /// The ports of one side, and the shapes that they refer to.
  struct Ports {
    explicit Ports(const std::vector<lamina::TensorInfo>& infos);
    std::vector<std::vector<int64_t>> shapes;
    std::vector<lamina_port> ports;
  };

  const std::shared_ptr<const lamina::api::LoadedModel> loaded;
  const Ports inputs{loaded->inputs};
  const Ports outputs{loaded->outputs};
};
