// The C interface to tensor sizes on a target.

#include "api/c_status.h"
#include "base/error.h"
#include "plan/target.h"

struct lamina_target {
  lamina::plan::Target profile;
};

namespace lamina::api {
namespace {

int64_t bytes_on(const plan::Target& target, const lamina_tensor& tensor, int bits, bool exact) {
  if (tensor.rank < 0 || tensor.rank > kMaxRank)
    fail<InputError>("a rank must be between 0 and {}, not {}", kMaxRank, tensor.rank);
  if (tensor.strides != nullptr || tensor.offset != 0)
    fail<InputError>("only a dense tensor has a size on a target, and this one has strides or an offset");
  const DimSpan shape = tensor.rank == 0 ? DimSpan() : DimSpan(&required(tensor.shape, "shape"), tensor.rank);
  if (tensor.format == nullptr || tensor.format->name == nullptr)
    return target.tensor_bytes(bits, shape, exact);
  const lamina_format& given = *tensor.format;
  const StorageFormat format =
      StorageFormat::named(given.name, tensor.rank, given.block != 0 ? given.block : target.block_size(bits),
                           given.groups != 0 ? given.groups : 1);
  return target.tensor_bytes(bits, format.stored_shape(shape), exact);
}

}  // namespace
}  // namespace lamina::api

using lamina::api::guarded;
using lamina::api::required;

lamina_status lamina_target_load(const char* name_or_path, lamina_target** target) {
  return guarded([&] {
    required(target, "target") = nullptr;
    *target = new lamina_target{lamina::plan::Target::load(&required(name_or_path, "name_or_path"))};
  });
}

void lamina_target_destroy(lamina_target* target) { delete target; }

lamina_status lamina_target_tensor_bytes(const lamina_target* target, const lamina_tensor* tensor, int exact,
                                         int64_t* bytes) {
  int bits = 0;
  const lamina_status status =
      guarded([&] { bits = lamina::plan::element_type(required(tensor, "tensor").dtype).bits; });
  return status != LAMINA_OK ? status : lamina_target_packed_bytes(target, tensor, bits, exact, bytes);
}

lamina_status lamina_target_packed_bytes(const lamina_target* target, const lamina_tensor* tensor,
                                         int32_t bits, int exact, int64_t* bytes) {
  return guarded([&] {
    required(bytes, "bytes") = lamina::api::bytes_on(required(target, "target").profile,
                                                     required(tensor, "tensor"), bits, exact != 0);
  });
}
