#include "formats/arrays.h"

#include "base/error.h"
#include "formats/npy.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/sniff.h"
#include "formats/wire.h"
#include "formats/zip.h"

namespace lamina::formats {
namespace {

NamedArrays parse_npz(const Bytes& file) {
  NamedArrays arrays;
  for_each_zip_member(file, [&](std::string_view name, const Bytes& contents) {
    if (name.ends_with(".npy")) name.remove_suffix(4);
    arrays[std::string(name)] = parse_npy(contents);
  });
  if (arrays.empty()) fail<InputError>("the archive holds no arrays");
  return arrays;
}

/// A TensorProto has no magic number, but it has a dtype: field 2, a number.
std::optional<std::string> tensor_name(std::string_view contents) try {
  std::string name;
  bool has_dtype = false;
  for_each_field(contents, [&](const Field& field) {
    if (field.number() == 2) has_dtype = field.integer() > 0;
    if (field.number() == 8) name = field.bytes();
  });
  return has_dtype ? std::optional(name) : std::nullopt;
} catch (const WireError&) {
  return std::nullopt;
}

}  // namespace

NamedArrays parse_arrays(const Bytes& file, const std::string& path) {
  if (file.view.empty() || is_npy(file.view)) return {{"", parse_npy(file)}};
  if (is_zip(file.view)) return parse_npz(file);
  if (is_git_lfs_pointer(file.view)) {
    fail<InputError>("this is a Git LFS pointer, not the array itself; fetch that with `git lfs pull`");
  }
  const std::optional<std::string> name = tensor_name(file.view);
  if (!name)
    fail<InputError>(
        "this is not a .npy file, a .npz archive or a whole ONNX tensor; write one with numpy.save");
  try {
    return {{*name, onnx::TensorReader(file, ModelPath(path)).dense(file.view)}};
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

}  // namespace lamina::formats
