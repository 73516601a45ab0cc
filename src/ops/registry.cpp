#include "ops/registry.h"

#include "base/error.h"
#include "ops/data/families.h"
#include "ops/quantized/families.h"
#include "ops/random/families.h"
#include "ops/signal/families.h"
#include "ops/tensorflow/families.h"
#include "ops/transformer/families.h"
#include "ops/vision/families.h"

namespace lamina::ops {

const Definition* Registry::find(std::string_view name) const {
  const auto found = definitions_.find(name);
  return found == definitions_.end() ? nullptr : &found->second;
}

void Registry::define(std::string_view name, Definition definition) {
  const bool is_new = definitions_.emplace(name, std::move(definition)).second;
  LAMINA_ASSERT(is_new);
}

const Registry& registry() {
  static const Registry kAll = [] {
    Registry all;
    register_control(all);
    register_data(all);
    register_dense(all);
    register_layout(all);
    register_math(all);
    register_quantized(all);
    register_transformer(all);
    register_random(all);
    register_signal(all);
    register_vision(all);
    tensorflow::register_all(all);
    return all;
  }();
  return kAll;
}

}  // namespace lamina::ops
