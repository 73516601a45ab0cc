#pragma once

#include <nlohmann/json.hpp>

#include "cli/text.h"

namespace lamina::cli {

using Json = nlohmann::ordered_json;

/// Names in a model need not be valid UTF-8.
inline void print_json(const Json& document) {
  print(document.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace lamina::cli
