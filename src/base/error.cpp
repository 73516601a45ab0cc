#include "base/error.h"

#include "base/out_of_memory.h"
#include "lamina/lamina.hpp"

namespace lamina {

void rethrow_with_context(std::string_view context) {
  const auto message = [&](const Error& error) { return text("{}: {}", context, error.what()); };
  try {
    throw;
  } catch (const ModelError& error) {
    throw ModelError(message(error));
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(message(error));
  } catch (const InputError& error) {
    throw InputError(message(error));
  } catch (const BudgetError& error) {
    throw BudgetError(message(error), error.minimum_bytes());
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(message(error));
  } catch (const CancelledError&) {
    throw;  // No node is to blame.
  } catch (const Error& error) {
    throw Error(message(error));
  }
}

void assertion_failed(const char* condition, const char* file, int line) {
  fail<Error>("internal error, please report it: `{}` does not hold at {}:{}", condition, file, line);
}

}  // namespace lamina
