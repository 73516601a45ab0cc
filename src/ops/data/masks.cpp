// Operators that find, or keep, the places where a mask is set.
#include "ops/builder.h"
#include "ops/data/families.h"
#include "ops/data/selection.h"

namespace lamina::ops::data {
namespace {

/// The places of the elements that are not zero, among the first `count` of a row-major tensor.
std::vector<int64_t> set_positions(const Tensor& mask, int64_t count) {
  std::vector<int64_t> positions;
  visit_dtype(mask.dtype(), [&]<class T>(T) {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    using Wide = std::conditional_t<kIsHalf<T>, float, Stored>;
    const Stored* elements = mask.data<Stored>();
    for (int64_t position = 0; position < count; ++position) {
      if (static_cast<Wide>(elements[position]) != 0) positions.push_back(position);
    }
  });
  return positions;
}

class NonZero final : public Selection {
 public:
  /// Before Range existed, exporters wrote it as the NonZero of a list of ones.
  bool lower(Builder& builder) const override {
    if (!range_length_) return false;
    const auto number = [&](Expr value) { return builder.reshape(builder.ints({&value, 1}), {}); };
    const ValueId range = builder.add("Range", {number(0), number(*range_length_), number(1)});
    builder.replace_output(0, builder.reshape(range, {1, *range_length_}));
    return true;
  }

 private:
  void check(Inference& node) override {
    node.output(0).dtype = DType::int64;
    if (!node.input(0).shape) node.set_unknown_dims(0, DType::int64, 2);
  }

  void infer_shapes(Inference& node) override {
    const Expr size = sym::product(node.shape(0));
    const std::optional<Extremes>& extremes = node.input(0).extremes;
    const bool all_set = extremes && sym::proven(logical_or(less(0, extremes->min), less(extremes->max, 0)));
    const Expr count =
        all_set ? size : size_between(node, "it counts the elements that are not zero", 0, size);
    node.set_output(0, DType::int64, {std::max(node.rank(0), 1), count});
    if (!all_set || node.rank(0) != 1) return;
    range_length_ = size;
    node.output(0).extremes = Extremes{0, size - 1};
  }

  /// A scalar counts as a list of one element, as in ONNX Runtime and NumPy.
  std::vector<Tensor> compute(std::span<const Tensor> inputs) const override {
    const Tensor& mask = inputs[0];
    std::vector<int64_t> positions = set_positions(mask, mask.size());
    const int64_t rank = std::max<int64_t>(std::ssize(mask.shape()), 1);
    const Tensor indices(DType::int64, {rank, std::ssize(positions)});
    for (int64_t axis = rank - 1; axis > 0; --axis) {
      const int64_t dim = mask.shape()[axis];
      int64_t* row = indices.data<int64_t>() + axis * std::ssize(positions);
      for (int64_t& position : positions) {
        *row++ = position % dim;
        position /= dim;
      }
    }
    std::copy(positions.begin(), positions.end(), indices.data<int64_t>());
    return {indices};
  }

  std::optional<Expr> range_length_;
};

/// A condition that is longer than the axis is cut short, as in ONNX Runtime.
class Compress final : public Selection {
 public:
  bool lower(Builder& builder) const override {
    if (!positions_) return false;
    ValueId input = builder.input(0);
    if (!slicing_.axis()) input = builder.reshape(input, Shape(1, slices_));
    const Attributes axis{{"axis", int64_t{slicing_.axis().value_or(0)}}};
    builder.replace_output(0, builder.add("Gather", {input, builder.constant(int_list(*positions_))}, axis));
    return true;
  }

 private:
  void check(Inference& node) override {
    if (node.dtype(1) != DType::boolean)
      fail<ModelError>("the condition must be bool, not {}", name_of(node.dtype(1)));
    if (!node.input(0).shape && !node.attributes().has("axis")) node.set_unknown_dims(0, node.dtype(0), 1);
    slicing_ = Slicing(node);
    slices_ = slicing_.count(node.shape(0));
    length_ = node.shape(1, 1)[0];
  }

  void infer_shapes(Inference& node) override {
    Expr most = length_;
    bool is_exact = false;
    if (const Tensor condition = small_constant(node.input(1))) {
      std::vector<int64_t> positions = set_positions(condition, condition.size());
      if (slices_.is_constant()) std::erase_if(positions, [&](int64_t at) { return at >= slices_.value(); });
      most = std::ssize(positions);
      const Expr all_exist = positions.empty() ? 1 : less(positions.back(), slices_);
      is_exact = node.assume(all_exist, "the condition selects only slices that exist");
      // A Gather would refuse the inputs that break the assumption.
      if (sym::proven(all_exist)) positions_ = std::move(positions);
    }
    const Expr count =
        is_exact ? most : size_between(node, "it counts where the condition is true", 0, min(most, slices_));
    node.set_output(0, node.dtype(0), slicing_.shape(node.shape(0), count));
  }

  std::vector<Tensor> compute(std::span<const Tensor> inputs) const override {
    const int64_t count = std::min(inputs[1].size(), slicing_.extents(inputs[0]).slices);
    return {slicing_.take(inputs[0], set_positions(inputs[1], count))};
  }

  Slicing slicing_;
  Expr slices_;
  Expr length_;
  std::optional<std::vector<int64_t>> positions_;  ///< Of a constant condition, if all exist.
};

}  // namespace
}  // namespace lamina::ops::data

void lamina::ops::register_masks(Registry& registry) {
  registry.add<data::NonZero>("NonZero", {1, 1});
  registry.add<data::Compress>("Compress", {2, 2});
}
