#include "graph/attributes.h"

#include "base/error.h"

namespace lamina {
namespace {

template <class T>
const T* typed(const Attributes& attributes, std::string_view name, std::string_view kind) {
  const Attribute* attribute = attributes.find(name);
  if (attribute == nullptr) return nullptr;
  const T* value = std::get_if<T>(attribute);
  if (value == nullptr) fail<ModelError>("attribute '{}' must be {}", name, kind);
  return value;
}

template <class T>
const T& required(const Attributes& attributes, std::string_view name, std::string_view kind) {
  const T* value = typed<T>(attributes, name, kind);
  if (value == nullptr) fail<ModelError>("attribute '{}' is missing", name);
  return *value;
}

template <class T>
T or_else(const Attributes& attributes, std::string_view name, std::string_view kind, T fallback = {}) {
  const T* value = typed<T>(attributes, name, kind);
  return value != nullptr ? *value : fallback;
}

}  // namespace

const Attribute* Attributes::find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

void Attributes::set(std::string_view name, Attribute value) {
  erase(name);
  entries_.emplace_back(name, std::move(value));
}

void Attributes::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

int64_t Attributes::get_int(std::string_view name) const {
  return required<int64_t>(*this, name, "an integer");
}

int64_t Attributes::get_int(std::string_view name, int64_t fallback) const {
  return or_else(*this, name, "an integer", fallback);
}

bool Attributes::get_flag(std::string_view name, bool fallback) const {
  return get_int(name, fallback ? 1 : 0) != 0;
}

float Attributes::get_float(std::string_view name, float fallback) const {
  return or_else(*this, name, "a float", fallback);
}

std::string Attributes::get_string(std::string_view name, std::string_view fallback) const {
  return or_else(*this, name, "a string", std::string(fallback));
}

const Tensor& Attributes::get_tensor(std::string_view name) const {
  return required<Tensor>(*this, name, "a tensor");
}

std::vector<int64_t> Attributes::get_ints(std::string_view name) const {
  return or_else<std::vector<int64_t>>(*this, name, "a list of integers");
}

std::vector<float> Attributes::get_floats(std::string_view name) const {
  return or_else<std::vector<float>>(*this, name, "a list of floats");
}

std::vector<std::string> Attributes::get_strings(std::string_view name) const {
  return or_else<std::vector<std::string>>(*this, name, "a list of strings");
}

}  // namespace lamina
