#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace lamina::report {

using Json = nlohmann::ordered_json;

/// Adds a key that the object does not have yet, in constant time.
inline void append(Json& object, const std::string& key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(key, std::move(value));
}

/// An object with room for its keys: growing one copies all that it holds.
inline Json object_for(size_t keys) {
  Json object = Json::object();
  object.get_ref<Json::object_t&>().reserve(keys);
  return object;
}

/// Names in a model need not be valid UTF-8.
inline std::string dump(const Json& document) {
  return document.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace lamina::report
