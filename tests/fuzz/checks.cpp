#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "base/dtype.h"
#include "fuzz/targets.h"

namespace lamina::fuzz {

bool attempt(FunctionRef<void()> step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    // libFuzzer watches memcmp, and so would learn from `find` to put these words into its inputs.
    constexpr std::string_view kWords = "internal error, please";
    const std::string_view message = error.what();
    if (std::search(message.begin(), message.end(), kWords.begin(), kWords.end()) == message.end())
      return false;
    std::fprintf(stderr, "SUMMARY: %s\n", error.what());
    std::abort();
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void touch(const Tensor& tensor) {
  if (!tensor || tensor.size() == 0) return;
  // The elements lie between the first and the last, whatever the strides.
  std::int64_t last = 0;
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis)
    last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
  const volatile char* bytes = tensor.data<char>();
  [[maybe_unused]] const int sum = bytes[0] + bytes[(last + 1) * size_of(tensor.dtype()) - 1];
}

}  // namespace lamina::fuzz
