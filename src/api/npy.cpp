#include "formats/npy.h"

#include <system_error>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/tensor.h"
#include "formats/arrays.h"
#include "kernels/copy.h"
#include "lamina/lamina.hpp"

namespace lamina {
namespace {

/// Stands for the elements of a tensor that is only described.
constexpr int64_t kNoElements = 0;

template <class Action>
void while_writing(const std::string& path, const Action& action) {
  try {
    action();
  } catch (const std::system_error& error) {
    fail<Error>("{}: cannot write the array: {}", path, error.code().message());
  } catch (const Error&) {
    rethrow_with_context(path);
  }
}

template <class Parse>
auto read_file(const std::string& path, const Parse& parse) {
  try {
    return parse(map_file(path));
  } catch (const std::system_error& error) {
    fail<InputError>("{}: cannot read the array: {}", path, error.code().message());
  } catch (const Error&) {
    rethrow_with_context(path);
  }
}

}  // namespace

Tensor load_npy(const std::string& path) { return read_file(path, formats::parse_npy); }

Feeds load_arrays(const std::string& path) {
  Feeds arrays = read_file(path, [&](const Bytes& file) { return formats::parse_arrays(file, path); });
  for (auto& [name, tensor] : arrays) {
    if (!is_aligned(tensor)) tensor = kernels::contiguous(tensor);
  }
  return arrays;
}

void save_npy(const std::string& path, const Tensor& tensor) {
  while_writing(path, [&] {
    const std::string header = formats::npy_header(tensor);
    const Tensor packed = kernels::contiguous(tensor);
    const std::string_view pieces[] = {header, {packed.data<char>(), static_cast<size_t>(byte_size(packed))}};
    write_file_atomically(path, pieces);
  });
}

struct [[gnu::visibility("hidden")]] NpyWriter::Impl {
  explicit Impl(const std::string& path) : file(path) {}

  PendingFile file;
  Tensor tensor;
};

NpyWriter::NpyWriter(const std::string& path, DType dtype, std::vector<int64_t> shape) {
  while_writing(path, [&] {
    const std::string header = formats::npy_header(Tensor::borrow(dtype, shape, &kNoElements));
    const int64_t bytes = checked_add(std::ssize(header), byte_size(dtype, shape));
    impl_ = std::make_shared<Impl>(path);
    const std::shared_ptr<char> memory = map_for_writing(impl_->file.descriptor(), bytes);
    header.copy(memory.get(), header.size());
    impl_->tensor = Tensor::borrow(dtype, std::move(shape), memory.get() + header.size(), {}, memory);
  });
}

const Tensor& NpyWriter::tensor() const { return impl_->tensor; }
const std::string& NpyWriter::temporary_path() const { return impl_->file.temporary_path(); }

void NpyWriter::commit() const {
  while_writing(impl_->file.path(), [&] { impl_->file.commit(); });
}

void release_pages(const Tensor& tensor) { release_mapped_pages(tensor.data(), stored_bytes(tensor)); }

}  // namespace lamina
