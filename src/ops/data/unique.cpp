#include <bit>
#include <cmath>
#include <numeric>

#include "ops/data/families.h"
#include "ops/data/selection.h"

namespace lamina::ops::data {
namespace {

using Key = std::uint64_t;
constexpr Key kSignBit = Key{1} << 63;
constexpr Key kNaN = ~Key{0};

/// A number that sorts as the element does. The two zeros are equal; so are all NaNs, which come last.
template <class T>
Key key_of(T element) {
  if constexpr (kIsHalf<T>) {
    return key_of(static_cast<float>(element));
  } else if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(element)) return kNaN;
    const auto bits = std::bit_cast<Key>(element == 0 ? 0.0 : static_cast<double>(element));
    return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
  } else {
    return std::is_signed_v<T> ? static_cast<Key>(static_cast<int64_t>(element)) ^ kSignBit
                               : static_cast<Key>(element);
  }
}

/// The keys of each slice's elements, slice after slice.
std::vector<Key> slice_keys(const Tensor& tensor, Slicing::Extents extents) {
  std::vector<Key> keys;
  if (tensor.size() == 0) return keys;
  keys.reserve(static_cast<size_t>(tensor.size()));
  visit_dtype(tensor.dtype(), [&]<class T>(T) {
    for (int64_t slice = 0; slice < extents.slices; ++slice) {
      for (int64_t outer = 0; outer < extents.outer; ++outer) {
        const T* run = tensor.data<T>() + (outer * extents.slices + slice) * extents.inner;
        for (int64_t i = 0; i < extents.inner; ++i) keys.push_back(key_of(run[i]));
      }
    }
  });
  return keys;
}

class Unique final : public Selection {
  void check(Inference& node) override {
    sorted_ = node.attributes().get_flag("sorted", true);
    equal_nan_ = node.attributes().get_flag("equal_nan", true);  // Lamina's own, for TensorFlow's operators.
    if (!node.input(0).shape) {
      const size_t first_list = node.attributes().has("axis") ? 1 : 0;
      for (size_t index = first_list; index < node.output_count(); ++index)
        node.set_unknown_dims(index, index == 0 ? node.input(0).dtype : DType::int64, 1);
    }
    slicing_ = Slicing(node);
  }

  void infer_shapes(Inference& node) override {
    const Expr slices = slicing_.count(node.shape(0));
    const int64_t least = sym::proven(less(0, slices)) ? 1 : 0;
    const Expr count = size_between(node, "it counts the distinct values", least, slices);
    node.set_output(0, node.dtype(0), slicing_.shape(node.shape(0), count));
    for (const size_t index : {1, 2, 3})
      node.set_output(index, DType::int64, Shape(1, index == 2 ? slices : count));
  }

  std::vector<Tensor> compute(std::span<const Tensor> inputs) const override {
    const Slicing::Extents extents = slicing_.extents(inputs[0]);
    const std::vector<Key> keys = slice_keys(inputs[0], extents);
    const int64_t width = extents.outer * extents.inner;
    const auto before = [&](int64_t a, int64_t b) {
      const Key* first = keys.data() + a * width;
      const Key* second = keys.data() + b * width;
      return std::lexicographical_compare(first, first + width, second, second + width);
    };
    const Tensor inverse(DType::int64, {extents.slices});
    std::vector<int64_t> order(static_cast<size_t>(extents.slices));
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), before);

    // Equal slices are now neighbours, and the first of each run is the earliest.
    std::vector<std::span<const int64_t>> runs;
    for (auto begin = order.begin(); begin != order.end();) {
      const Key* first = keys.data() + *begin * width;
      const bool is_alone =
          !equal_nan_ && is_float(inputs[0].dtype()) && std::count(first, first + width, kNaN) > 0;
      const auto end = is_alone ? begin + 1 : std::find_if(begin + 1, order.end(), [&](int64_t slice) {
        return before(*begin, slice);
      });
      runs.emplace_back(begin, end);
      begin = end;
    }
    if (!sorted_) std::sort(runs.begin(), runs.end(), [](DimSpan a, DimSpan b) { return a[0] < b[0]; });

    std::vector<int64_t> firsts;
    std::vector<int64_t> counts;
    for (const DimSpan run : runs) {
      for (const int64_t slice : run) inverse.data<int64_t>()[slice] = std::ssize(firsts);
      firsts.push_back(run[0]);
      counts.push_back(std::ssize(run));
    }
    return {slicing_.take(inputs[0], firsts), int_list(firsts), inverse, int_list(counts)};
  }

  Slicing slicing_;
  bool sorted_ = true;
  bool equal_nan_ = true;
};

}  // namespace
}  // namespace lamina::ops::data

void lamina::ops::register_unique(Registry& registry) { registry.add<data::Unique>("Unique", {1, 1, 4}); }
