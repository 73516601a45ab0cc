#pragma once

// The C interface with owners, for tests and benchmarks.

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "lamina/lamina.h"

namespace lamina::testing {

using Sizes = std::vector<int64_t>;
using Floats = std::vector<float>;

inline void check(lamina_status status) {
  if (status != LAMINA_OK) throw std::runtime_error(lamina_error_message());
}

inline std::shared_ptr<lamina_context> make_context(const std::vector<lamina_option>& options = {}) {
  lamina_context* context = nullptr;
  check(lamina_context_create(options.data(), options.size(), &context));
  return {context, lamina_context_destroy};
}

/// `path` starts at the project's root.
inline std::shared_ptr<lamina_model> load(lamina_context* context, const std::string& path,
                                          const std::vector<lamina_option>& options = {}) {
  lamina_model* model = nullptr;
  check(lamina_model_load(context, (LAMINA_SOURCE_DIR "/" + path).c_str(), options.data(), options.size(),
                          &model));
  return {model, lamina_model_destroy};
}

inline lamina_cache_info cache_info(const lamina_context* context) {
  lamina_cache_info info{};
  check(lamina_context_cache_info(context, &info));
  return info;
}

/// It refers to `shape`.
inline lamina_tensor floats(const Sizes& shape) {
  return {LAMINA_FLOAT32, static_cast<int32_t>(shape.size()), shape.data()};
}

inline lamina_input input(const lamina_tensor& tensor, const void* values = nullptr) {
  return {LAMINA_TENSOR, 0, 1, &tensor, values};
}

inline lamina_input integers(const Sizes& values) {
  return {LAMINA_INT_ARRAY, 0, std::ssize(values), nullptr, values.data()};
}

inline lamina_call call_of(const std::vector<lamina_input>& inputs) { return {inputs.size(), inputs.data()}; }

inline int64_t count_of(const int64_t* shape, int rank) {
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
  return count;
}

/// Numbers that differ, and sum exactly.
inline Floats ramp(int64_t count) {
  Floats values(count);
  for (int64_t index = 0; index < count; ++index) values[index] = static_cast<float>(index * 7 % 23) / 8 - 1;
  return values;
}

class Launch {
 public:
  Launch(const lamina_model* model, const lamina_call& call) {
    check(lamina_prepare_model(model, &call, &launch_, &bytes_));
  }
  Launch(lamina_context* context, const lamina_operator& op, const lamina_call& call) {
    check(lamina_prepare_operator(context, &op, &call, &launch_, &bytes_));
  }
  ~Launch() { lamina_launch_release(launch_); }
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  const lamina_launch* get() const { return launch_; }
  size_t workspace_bytes() const { return bytes_; }

  Sizes shape(size_t output = 0) const {
    lamina_tensor tensor{};
    check(lamina_launch_output(launch_, output, &tensor));
    return {tensor.shape, tensor.shape + tensor.rank};
  }

  /// For dense float32 outputs. Returns the first.
  Floats run(const std::vector<const void*>& inputs) const {
    std::vector<Floats> outputs(lamina_launch_output_count(launch_));
    std::vector<void*> addresses;
    for (Floats& output : outputs) {
      const Sizes dims = shape(addresses.size());
      output.resize(count_of(dims.data(), static_cast<int>(dims.size())));
      addresses.push_back(output.data());
    }
    std::vector<char> workspace(bytes_);
    check(lamina_run(launch_, inputs.data(), addresses.data(), workspace.data(), bytes_));
    return outputs[0];
  }

 private:
  const lamina_launch* launch_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace lamina::testing
