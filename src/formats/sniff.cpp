#include "formats/sniff.h"

#include <algorithm>

#include "formats/tensorflow/mistakes.h"

namespace lamina::formats {
namespace {

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr std::string_view kPickle =
    "this is a Python pickle, such as a PyTorch checkpoint; export the model with torch.onnx.export";

constexpr Signature kSignatures[] = {
    {0, "PK\x03\x04",
     "this is a zip archive, such as a PyTorch checkpoint; unpack it, or export the model with "
     "torch.onnx.export"},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x03", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x80\x05", kPickle},
    {4, "TFL3",
     "this is a TFLite model; use the SavedModel or the frozen GraphDef that it was converted from, or an "
     "ONNX export"},
    {4, "ORTM", "this is in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {0, "GGUF", "this is a GGUF file; use an ONNX export of the model"},
    {0, "\x93NUMPY", "this is a NumPy array, not a model"},
    {0, "\x1f\x8b", "this is a gzip archive; unpack it first"},
};

/// A 64-bit length, and then that much JSON.
bool is_safetensors(std::string_view contents) {
  return contents.size() > 10 && contents.substr(4, 6) == std::string_view("\0\0\0\0{\"", 6);
}

}  // namespace

bool is_git_lfs_pointer(std::string_view contents) { return contents.starts_with("version https://git-lfs"); }

bool is_html(std::string_view contents) {
  // Each is long enough not to begin a file of weights by chance.
  constexpr std::string_view kStarts[] = {"<!DOCTYPE", "<!doctype", "<!-- ", "<html", "<HTML", "<?xml"};
  contents = contents.substr(0, 256);
  contents.remove_prefix(std::min(contents.find_first_not_of(" \t\r\n\xef\xbb\xbf"), contents.size()));
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return contents.starts_with(start); });
}

std::optional<std::string_view> describe_other_format(std::string_view contents) {
  if (contents.empty()) return "the file is empty; download or export the model again";
  if (is_git_lfs_pointer(contents)) {
    return "this is a Git LFS pointer, not the model itself; fetch that with `git lfs pull`";
  }
  if (is_html(contents)) return "this is an HTML page, not a model; download the raw file instead";
  if (is_safetensors(contents)) {
    return "this is a safetensors file, which has weights but no graph; use an ONNX export of the model";
  }
  if (const auto description = tensorflow::describe_contents(contents)) return description;
  for (const Signature& signature : kSignatures) {
    if (contents.substr(std::min(signature.offset, contents.size())).starts_with(signature.magic)) {
      return signature.description;
    }
  }
  return std::nullopt;
}

}  // namespace lamina::formats
