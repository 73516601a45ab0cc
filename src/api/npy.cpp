#include "formats/npy.h"

#include <system_error>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/tensor.h"
#include "kernels/copy.h"
#include "lamina/lamina.hpp"

namespace lamina {

Tensor load_npy(const std::string& path) {
  try {
    return formats::parse_npy(map_file(path));
  } catch (const std::system_error& error) {
    fail<InputError>("{}: cannot read the array: {}", path, error.code().message());
  } catch (const Error&) {
    rethrow_with_context(path);
  }
}

void save_npy(const std::string& path, const Tensor& tensor) {
  try {
    const std::string header = formats::npy_header(tensor);
    const Tensor packed = kernels::contiguous(tensor);
    const std::string_view pieces[] = {header, {packed.data<char>(), static_cast<size_t>(byte_size(packed))}};
    write_file_atomically(path, pieces);
  } catch (const std::system_error& error) {
    fail<Error>("{}: cannot write the array: {}", path, error.code().message());
  } catch (const Error&) {
    rethrow_with_context(path);
  }
}

}  // namespace lamina
