#include "operators.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>

#include "arrays.h"
#include "lamina/lamina.h"
#include "lamina/lamina.hpp"

namespace nb = nanobind;

namespace lamina::python {
namespace {

void check(lamina_status status) {
  switch (status) {
    case LAMINA_OK: return;
    case LAMINA_ERROR_UNSUPPORTED: throw UnsupportedError(lamina_error_message());
    case LAMINA_ERROR_INPUT: throw InputError(lamina_error_message());
    case LAMINA_ERROR_BUDGET: throw BudgetError(lamina_error_message(), lamina_error_minimum_bytes());
    default: throw Error(lamina_error_message());
  }
}

bool is_list(nb::handle value) { return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value); }
/// NumPy's float64 is a Python float too, but it has a dtype of its own.
bool is_float(nb::handle value) { return PyFloat_CheckExact(value.ptr()) != 0; }
bool is_integer(nb::handle value) {
  return PyLong_Check(value.ptr()) != 0 ||
         (PyIndex_Check(value.ptr()) != 0 && PySequence_Check(value.ptr()) == 0);
}
bool is_number(nb::handle value) {
  return is_integer(value) || (PyNumber_Check(value.ptr()) != 0 && PySequence_Check(value.ptr()) == 0);
}
bool is_text(nb::handle value) { return nb::isinstance<nb::str>(value); }

bool all_are(nb::handle items, bool (*test)(nb::handle)) {
  for (const nb::handle item : items) {
    if (!test(item)) return false;
  }
  return true;
}

/// Python's arguments as a call's description. It owns all that the description refers to.
class Arguments {
 public:
  Arguments(const nb::tuple& given, const nb::dict& named) {
    for (const nb::handle value : given) inputs.push_back(read_input(value, std::to_string(inputs.size())));
    const std::vector<const void*> of_inputs = addresses;
    for (const auto& [name, value] : named)
      attributes.push_back(read_attribute(nb::cast<const char*>(name), value));
    addresses = of_inputs;
  }

  std::vector<lamina_input> inputs;
  std::vector<const void*> addresses;
  std::vector<lamina_attribute> attributes;

 private:
  template <class T>
  const T* keep(std::vector<T> items) {
    const auto kept = std::make_shared<const std::vector<T>>(std::move(items));
    kept_.push_back(kept);
    return kept->data();
  }

  /// The items of a list, or the one value that is none.
  template <class T>
  const T* keep_as(nb::handle value) {
    std::vector<T> items;
    for (const nb::handle item : is_list(value) ? nb::borrow(value) : nb::make_tuple(value)) {
      if (!nb::try_cast(item, items.emplace_back()))
        throw InputError(std::string(nb::repr(item).c_str()) + " is out of range");
    }
    return keep(std::move(items));
  }

  lamina_tensor read_tensor(nb::handle array, const std::string& name) {
    const Tensor& tensor = tensors_.emplace_back(array.is_none() ? Tensor() : borrowed_.borrow(name, array));
    addresses.push_back(tensor.data());
    return {static_cast<std::int32_t>(tensor.dtype()), static_cast<std::int32_t>(tensor.shape().size()),
            tensor.shape().data(), tensor.strides().data()};
  }

  lamina_input read_numbers(std::int32_t kind, std::int32_t dtype, nb::handle value, const void* numbers) {
    addresses.push_back(numbers);
    return {kind, dtype, is_list(value) ? static_cast<std::int64_t>(nb::len(value)) : 1, nullptr, numbers};
  }

  lamina_input read_input(nb::handle value, const std::string& name) {
    if (value.is_none()) return read_numbers(LAMINA_ABSENT, 0, value, nullptr);
    if (nb::isinstance<nb::bool_>(value))
      return read_numbers(LAMINA_SCALAR, LAMINA_BOOL, value, keep<char>({nb::cast<bool>(value)}));
    if (PyLong_Check(value.ptr()) != 0)
      return read_numbers(LAMINA_SCALAR, LAMINA_INT64, value, keep_as<std::int64_t>(value));
    if (is_float(value)) return read_numbers(LAMINA_SCALAR, LAMINA_FLOAT64, value, keep_as<double>(value));
    if (!is_list(value)) {
      const lamina_tensor* tensor = keep<lamina_tensor>({read_tensor(value, name)});
      return {LAMINA_TENSOR, 0, 1, tensor, addresses.back()};
    }
    if (all_are(value, is_integer))
      return read_numbers(LAMINA_INT_ARRAY, 0, value, keep_as<std::int64_t>(value));
    if (all_are(value, is_number))
      return read_numbers(LAMINA_SCALAR_LIST, LAMINA_FLOAT64, value, keep_as<double>(value));
    std::vector<lamina_tensor> members;
    for (const nb::handle member : value) members.push_back(read_tensor(member, name));
    return {LAMINA_TENSOR_LIST, 0, static_cast<std::int64_t>(nb::len(value)), keep(std::move(members))};
  }

  lamina_attribute read_attribute(const char* name, nb::handle value) {
    if (is_integer(value)) return {name, LAMINA_ATTRIBUTE_INT, 1, keep_as<std::int64_t>(value)};
    if (is_text(value)) return {name, LAMINA_ATTRIBUTE_STRING, 1, nb::cast<const char*>(value)};
    if (is_number(value)) return {name, LAMINA_ATTRIBUTE_FLOAT, 1, keep_as<float>(value)};
    if (!is_list(value))
      return {name, LAMINA_ATTRIBUTE_TENSOR, 1, keep<lamina_input>({read_input(value, name)})};
    const auto count = static_cast<std::int64_t>(nb::len(value));
    if (all_are(value, is_integer)) return {name, LAMINA_ATTRIBUTE_INTS, count, keep_as<std::int64_t>(value)};
    if (all_are(value, is_number)) return {name, LAMINA_ATTRIBUTE_FLOATS, count, keep_as<float>(value)};
    if (!all_are(value, is_text))
      throw InputError(std::string("attribute '") + name + "' must be a list of numbers, or of strings");
    std::vector<const char*> strings;
    for (const nb::handle item : value) strings.push_back(nb::cast<const char*>(item));
    return {name, LAMINA_ATTRIBUTE_STRINGS, count, keep(std::move(strings))};
  }

  BorrowedArrays borrowed_;
  std::deque<Tensor> tensors_;
  std::vector<std::shared_ptr<const void>> kept_;
};

void* allocate_output(void* user, size_t output, size_t bytes) noexcept try {
  Tensor& block = static_cast<Tensor*>(user)[output];
  block = Tensor(DType::uint8, {static_cast<std::int64_t>(bytes)});
  return block.data();
} catch (const std::exception&) {
  return nullptr;
}

class Context {
 public:
  explicit Context(const Options& options) {
    std::vector<lamina_option> all{{LAMINA_OPTION_THREADS, options.threads},
                                   {LAMINA_OPTION_DETERMINISTIC, options.deterministic ? 1 : 0},
                                   {LAMINA_OPTION_CACHE_CAPACITY, options.cache_capacity},
                                   {LAMINA_OPTION_CACHE_BYTES, options.cache_bytes}};
    if (options.memory_budget) all.push_back({LAMINA_OPTION_MEMORY_BUDGET, *options.memory_budget});
    lamina_context* created = nullptr;
    check(lamina_context_create(all.data(), all.size(), &created));
    context_.reset(created, lamina_context_destroy);
  }

  nb::list call(const std::string& name, const nb::tuple& inputs, const nb::dict& attributes,
                size_t output_count, int rank, int world_size) const {
    const Arguments arguments(inputs, attributes);
    const lamina_operator op{name.c_str(), arguments.attributes.size(), arguments.attributes.data()};
    const lamina_call call{
        arguments.inputs.size(), arguments.inputs.data(), output_count, nullptr, rank, world_size};
    nb::list arrays;
    for (const Tensor& result : run(op, call, arguments.addresses.data())) arrays.append(to_numpy(result));
    return arrays;
  }

  std::vector<std::int64_t> cache_info() const {
    lamina_cache_info info{};
    check(lamina_context_cache_info(context_.get(), &info));
    return {info.hits, info.misses, info.entries, info.bytes};
  }

 private:
  std::vector<Tensor> run(const lamina_operator& op, const lamina_call& call,
                          const void* const* addresses) const {
    const nb::gil_scoped_release released;
    const lamina_launch* launch = nullptr;
    size_t bytes = 0;
    check(lamina_prepare_operator(context_.get(), &op, &call, &launch, &bytes));
    const std::unique_ptr<const lamina_launch, void (*)(const lamina_launch*)> held(launch,
                                                                                    lamina_launch_release);

    const Tensor workspace(DType::uint8, {static_cast<std::int64_t>(bytes)});
    std::vector<Tensor> tensors(lamina_launch_output_count(launch));
    std::vector<lamina_result> results(tensors.size());
    check(lamina_run_allocating(launch, addresses, workspace.data(), bytes, allocate_output, tensors.data(),
                                results.data()));
    for (size_t index = 0; index < tensors.size(); ++index) {
      const lamina_result& result = results[index];
      if (result.dtype == 0) continue;
      const auto dtype = static_cast<DType>(result.dtype);
      std::vector<std::int64_t> shape(result.shape, result.shape + result.rank);
      tensors[index] = result.data == nullptr
                           ? Tensor(dtype, std::move(shape))
                           : Tensor::borrow(dtype, std::move(shape), result.data, {}, tensors[index].owner());
    }
    return tensors;
  }

  std::shared_ptr<lamina_context> context_;
};

}  // namespace

void define_operators(nb::module_& module) {
  nb::class_<Context>(module, "Context")
      .def(nb::init<const Options&>())
      .def("call", &Context::call)
      .def("cache_info", &Context::cache_info);
}

}  // namespace lamina::python
