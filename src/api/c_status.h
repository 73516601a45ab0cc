#pragma once

// Keeps exceptions from crossing the C interface.

#include "lamina/lamina.h"

namespace lamina::api {

/// Inside a handler: keeps the exception's message for lamina_error_message, and returns its code.
lamina_status status_of_exception() noexcept;

template <class Body>
lamina_status guarded(const Body& body) noexcept try {
  body();
  return LAMINA_OK;
} catch (...) {
  return status_of_exception();
}

[[noreturn]] void refuse_null(const char* name);

/// What a required argument points to. Throws InputError.
template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse_null(name);
  return *pointer;
}

}  // namespace lamina::api
