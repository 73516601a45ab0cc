#include "api/c_status.h"

#include <array>
#include <cstdio>
#include <new>

#include "base/error.h"
#include "base/out_of_memory.h"
#include "lamina/lamina.hpp"
#include "runtime/errors.h"

namespace lamina::api {
namespace {

/// Of a fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 2048> last_message;
thread_local int64_t last_minimum_bytes = 0;

lamina_status keep(lamina_status status, const char* message, int64_t minimum_bytes = 0) {
  std::snprintf(last_message.data(), last_message.size(), "%s", message);
  last_minimum_bytes = minimum_bytes;
  return status;
}

}  // namespace

lamina_status status_of_exception() noexcept try { throw; } catch (const ModelError& error) {
  return keep(LAMINA_ERROR_MODEL, error.what());
} catch (const UnsupportedError& error) {
  return keep(LAMINA_ERROR_UNSUPPORTED, error.what());
} catch (const InputError& error) {
  return keep(LAMINA_ERROR_INPUT, error.what());
} catch (const runtime::WorkspaceError& error) {
  return keep(LAMINA_ERROR_WORKSPACE, error.what(), error.minimum_bytes());
} catch (const BudgetError& error) {
  return keep(LAMINA_ERROR_BUDGET, error.what(), error.minimum_bytes());
} catch (const CancelledError& error) {
  return keep(LAMINA_ERROR_CANCELLED, error.what());
} catch (const OutOfMemory& error) {
  return keep(LAMINA_ERROR_MEMORY, error.what());
} catch (const std::bad_alloc&) {
  return keep(LAMINA_ERROR_MEMORY, "out of memory");
} catch (const std::exception& error) {
  return keep(LAMINA_ERROR_OTHER, error.what());
} catch (...) {
  return keep(LAMINA_ERROR_OTHER, "a callback threw an exception");
}

void refuse_null(const char* name) { fail<InputError>("`{}` must not be NULL", name); }

}  // namespace lamina::api

const char* lamina_error_message() { return lamina::api::last_message.data(); }
int64_t lamina_error_minimum_bytes() { return lamina::api::last_minimum_bytes; }
