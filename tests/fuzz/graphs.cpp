#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "base/dtype.h"
#include "formats/wire.h"
#include "fuzz/dice.h"
#include "fuzz/message.h"
#include "fuzz/targets.h"
#include "lamina/lamina.hpp"

namespace lamina::fuzz {
namespace {

constexpr int64_t kMostElements = 1 << 16;
constexpr int kMostSteps = 200;

struct Feed {
  std::vector<int64_t> shape;
  std::string_view elements;
};

struct Call {
  std::string_view model;
  std::uint64_t seed = 0;
  std::map<std::string, Feed> feeds;
  Options options;
};

void add_feed(std::string_view encoded, Call& call) {
  std::string name;
  Feed feed;
  formats::for_each_field(encoded, [&](const formats::Field& field) {
    if (field.number() == 1) name = field.bytes();
    if (field.number() == 2) field.append_to(feed.shape);
    if (field.number() == 3) feed.elements = field.bytes();
    if (field.number() != 4) return;
    std::vector<Dim>& declared = call.options.input_shapes[name];
    formats::for_each_field(field.bytes(), [&](const formats::Field& dim) {
      declared.push_back(dim.number() == 1 ? Dim(dim.integer()) : Dim(std::string(dim.bytes())));
    });
  });
  call.feeds[name] = std::move(feed);
}

Call parse_call(std::string_view input) {
  Call call;
  formats::for_each_field(input, [&](const formats::Field& field) {
    if (field.number() == 1) call.model = field.bytes();
    if (field.number() == 2) call.seed = field.integer();
    if (field.number() == 3) add_feed(field.bytes(), call);
    if (field.number() == 4) call.options.outputs.emplace_back(field.bytes());
  });
  return call;
}

std::string hostile_element(DType dtype, Dice& dice) {
  switch (dtype) {
    case DType::float16: return bytes_of(Float16(dice.hostile_real()));
    case DType::bfloat16: return bytes_of(BFloat16(dice.hostile_real()));
    case DType::float32: return bytes_of(dice.hostile_real());
    case DType::float64: return bytes_of<double>(dice.hostile_real());
    default: return bytes_of(dice.hostile_integer());
  }
}

/// The feed's shape, where the model leaves it free. A name has the size that it first had.
std::vector<int64_t> shape_for(const TensorInfo& input, std::vector<int64_t> shape, DimValues& dims) {
  if (input.shape) shape.resize(input.shape->size(), 2);
  for (size_t axis = 0; input.shape && axis < shape.size(); ++axis) {
    const Dim& dim = (*input.shape)[axis];
    if (const auto* name = std::get_if<std::string>(&dim)) {
      shape[axis] = dims.emplace(*name, shape[axis]).first->second;
    } else if (std::get<int64_t>(dim) >= 0) {
      shape[axis] = std::get<int64_t>(dim);
    }
  }
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; }) ||
      checked_product(shape) > kMostElements)
    throw InputError("the feed is too large to try");
  return shape;
}

/// The storage has no slack, so that the sanitizer sees a read just past it.
Tensor make_tensor(DType dtype, const std::vector<int64_t>& shape, std::string_view elements, Dice& dice) {
  const auto width = static_cast<size_t>(size_of(dtype));
  const auto count = static_cast<size_t>(checked_product(shape));
  const auto storage = std::make_shared<std::vector<char>>(std::max<size_t>(count * width, 1));
  char* data = storage->data();
  for (size_t at = 0; !elements.empty() && at < count * width; at += elements.size())
    std::memcpy(data + at, elements.data(), std::min(elements.size(), count * width - at));
  for (size_t left = count > 0 && dice.one_in(2) ? 1 + dice.below(6) : 0; left > 0; --left)
    std::memcpy(data + dice.below(count) * width, hostile_element(dtype, dice).data(), width);
  for (size_t at = 0; dtype == DType::boolean && at < count; ++at) data[at] &= 1;
  return Tensor::borrow(dtype, shape, data, {}, storage);
}

Regions some_region(const NamedTensor& output, Dice& dice) {
  std::vector<Slice> slices;
  for (const int64_t size : output.tensor.shape()) {
    const auto begin = static_cast<int64_t>(dice.below(std::clamp<int64_t>(size, 1, kMostElements)));
    slices.push_back(dice.one_in(2) ? Slice()
                                    : Slice{begin, begin + 1 + static_cast<int64_t>(dice.below(4))});
  }
  return {{output.name, std::move(slices)}};
}

}  // namespace

void run_graph(std::string_view input) {
  Call call = parse_call(input);
  // The model takes part, so that most mutations also bring other values.
  Dice dice(call.seed + std::hash<std::string_view>()(call.model));
  call.options.threads = 1;
  call.options.deterministic = dice.one_in(4);
  call.options.memory_budget = dice.one_in(4) ? 256 << dice.below(8) : 1 << 20;
  const Model model = Model::load(Source::bytes(std::string(call.model)), call.options);

  Feeds feeds;
  DimValues dims;
  RunOptions options;
  for (const TensorInfo& info : model.inputs()) {
    const Feed& feed = call.feeds[info.name];
    Tensor tensor = make_tensor(info.dtype, shape_for(info, feed.shape, dims), feed.elements, dice);
    if (info.is_sequence) {
      options.sequences[info.name].assign(dice.below(3), tensor);
    } else if (!info.is_optional || dice.one_in(2)) {
      feeds[info.name] = std::move(tensor);
    }
  }
  if (options.sequences.empty()) {
    for (const auto& [name, shape] : model.output_shapes(feeds)) {
      if (checked_product(shape) > kMostElements) return;
    }
  }
  options.progress = [steps = 0](double) mutable {
    if (++steps > kMostSteps) throw InputError("the call is too long to try");
  };
  const std::vector<NamedTensor> outputs = model.run(feeds, options);
  for (const NamedTensor& output : outputs) touch(output.tensor);

  if (outputs.empty() || !dice.one_in(3)) return;
  options.regions = some_region(dice.pick(outputs), dice);
  attempt([&] { model.run(feeds, options); });
  attempt([&] { model.slice(options.regions, dims); });
  attempt([&] { model.plan(dims, {}, {dice.one_in(2) ? "cpu" : "ascend"}); });
}

}  // namespace lamina::fuzz
