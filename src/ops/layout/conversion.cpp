// Conversion between a logical tensor and its form in a storage format.
#include "ops/layout/conversion.h"

#include "graph/storage_format.h"
#include "kernels/copy.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

using FormatPart = StorageFormat::Part;
constexpr int64_t kLargestBlock = 1 << 16;

/// Copies between the two forms of a tensor. Seen with one axis for each part of the format, both are plain
/// strided arrays, so a few boxes cover the work: on each blocked axis, whole blocks and the ends.
class Transfer {
 public:
  /// Only elements within `stored_box` are copied. It must be whole along merged axes.
  Transfer(const StorageFormat& format, const View& logical, const View& stored, BoxSpan stored_box,
           bool to_stored)
      : format_(format), logical_(logical), stored_(stored), to_stored_(to_stored) {
    const Dims bundled = format.bundled_shape(logical.shape);
    for (size_t axis = format.axes().size(); axis-- > 0;) {
      const StorageFormat::StoredAxis& parts = format.axes()[axis];
      int64_t stride = stored.strides[axis];
      for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
        const int64_t size = part_size(*part, bundled[part->axis]);
        const int64_t step = part->axis < format.rank() ? logical.strides[part->axis] : 0;
        parts_.push_back(*part);
        limits_.push_back(parts.size() == 1 ? stored_box[axis] : Interval{0, size});
        logical_strides_.push_back(part->kind == FormatPart::Kind::outer ? step * part->block : step);
        stored_strides_.push_back(stride);
        stride *= size;
      }
    }
  }

  /// Copies a box of the logical tensor.
  void copy(BoxSpan box) const {
    Box ranges(box);
    ranges.push_back({0, 1});
    if (format_.groups() == 1) return copy_from_axis(0, ranges, logical_.origin, Box(limits_.size()));

    const int64_t bundle = format_.bundle(logical_.shape);
    const int64_t rows = logical_.shape[0] / format_.groups();
    for (int64_t group = box[0].begin / rows; group * rows < box[0].end; ++group) {
      // The group's place on the diagonal of its bundle, less its place in the logical tensor.
      const int64_t row_shift = (group % bundle - group) * rows;
      const int64_t column_shift = group % bundle * logical_.shape[1];
      const Interval own = intersect(box[0], {group * rows, (group + 1) * rows});
      ranges[0] = {own.begin + row_shift, own.end + row_shift};
      ranges[1] = {box[1].begin + column_shift, box[1].end + column_shift};
      ranges.back() = {group / bundle, group / bundle + 1};
      const int64_t shift = row_shift * logical_.strides[0] + column_shift * logical_.strides[1];
      copy_from_axis(0, ranges, logical_.origin - shift * size_of(logical_.dtype), Box(limits_.size()));
    }
  }

 private:
  /// `ranges` is a box of the bundled shape, whose logical side starts at `origin`. `piece`, by part, is
  /// settled for the axes before `axis`.
  void copy_from_axis(int axis, BoxSpan ranges, std::byte* origin, Box piece) const {
    if (axis == std::ssize(ranges)) {
      if (is_empty(piece)) return;
      const View logical{origin, logical_.dtype, {}, logical_strides_};
      const View stored{stored_.origin, stored_.dtype, {}, stored_strides_};
      return kernels::copy_box(to_stored_ ? logical : stored, to_stored_ ? stored : logical, piece);
    }
    int64_t block = 1;
    for (const FormatPart& part : parts_) block = part.axis == axis ? part.block : block;
    for (Interval rest = ranges[axis]; !rest.empty();) {
      const int64_t phase = rest.begin % block;
      const int64_t count = phase == 0 ? std::max<int64_t>(rest.size() / block, 1) : 1;
      const Interval outer{rest.begin / block, rest.begin / block + count};
      const Interval inner{phase, std::min(block, phase + rest.size())};
      for (size_t index = 0; index < parts_.size(); ++index) {
        if (parts_[index].axis != axis) continue;
        piece[index] =
            intersect(limits_[index], parts_[index].kind == FormatPart::Kind::inner ? inner : outer);
      }
      copy_from_axis(axis + 1, ranges, origin, piece);
      rest.begin += count * inner.size();
    }
  }

  const StorageFormat& format_;
  View logical_;
  View stored_;
  bool to_stored_;
  // By part, the innermost first.
  SmallVector<FormatPart, 8> parts_;
  SmallVector<Interval, 8> limits_;
  SmallVector<int64_t, 8> logical_strides_;
  SmallVector<int64_t, 8> stored_strides_;
};

class Conversion : public KernelOperator {
 protected:
  /// Reads the attributes.
  void choose_format(const Inference& node, int rank) try {
    const Attributes& attributes = node.attributes();
    if (!attributes.has("format")) fail<ModelError>("the attribute 'format' is missing");
    const int64_t block = attributes.get_int("block", 0);
    if (block > kLargestBlock) fail<ModelError>("'block' is {}, but may be at most {}", block, kLargestBlock);
    format_ = StorageFormat::named(attributes.get_string("format", ""), rank,
                                   block == 0 ? default_block(8 * size_of(node.dtype(0))) : block,
                                   attributes.get_int("groups", 1));
  } catch (const InputError& error) {
    throw ModelError(error.what());
  }

  /// With groups, the sizes must be numbers, because the size of a bundle is no formula of them.
  Shape stored_shape(const Shape& logical) const try {
    if (const std::optional<Dims> dims = static_dims(logical)) {
      const Dims stored = format_.stored_shape(*dims);
      return {stored.begin(), stored.end()};
    }
    Shape shape;
    for (const StorageFormat::StoredAxis& axis : format_.axes()) {
      Expr size = 1;
      for (const FormatPart& part : axis) {
        if (part.axis == format_.rank()) continue;
        size = size * (part.kind == FormatPart::Kind::inner ? part.block
                                                            : ceil_div(logical[part.axis], Expr(part.block)));
      }
      shape.push_back(size);
    }
    return shape;
  } catch (const InputError& error) {
    throw ModelError(error.what());
  }

  /// The part that is all of a stored axis and moves with one logical axis, or null.
  const FormatPart* moving_part(int stored_axis) const {
    const StorageFormat::StoredAxis& parts = format_.axes()[stored_axis];
    const bool moves = format_.groups() == 1 && parts.size() == 1 && parts[0].axis < format_.rank() &&
                       parts[0].kind != FormatPart::Kind::inner;
    return moves ? parts.data() : nullptr;
  }

  const StorageFormat& format() const { return format_; }

 private:
  StorageFormat format_;
};

class ToFormat final : public Conversion {
 public:
  void infer(Inference& node) override {
    choose_format(node, node.rank(0));
    if (format().groups() > 1) node.static_shape(0);
    node.set_output(0, node.dtype(0), stored_shape(node.shape(0)));
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (int axis = 0; axis < operands.outputs[0].rank(); ++axis) {
      if (format().axes()[axis].size() > 1) map.keep_whole(axis);
      if (const FormatPart* part = moving_part(axis)) {
        map.input(0)[part->axis] =
            part->block == 1 ? AxisUse::same(axis) : AxisUse::window(axis, 1, 0, 0, 1, part->block);
      }
    }
  }

  void run(const Call& call) const override {
    const View& logical = call.inputs[0];
    const View& stored = call.outputs[0];
    const int64_t zero = 0;
    if (checked_product(stored.shape) != checked_product(logical.shape))
      kernels::fill_box(&zero, stored, call.box);
    Transfer(format(), logical, stored, call.box, true).copy(whole_box(logical.shape));
  }
};

class FromFormat final : public Conversion {
 public:
  void infer(Inference& node) override {
    const Shape logical = list_input(node, 1, "shape");
    choose_format(node, static_cast<int>(logical.size()));
    if (format().groups() > 1 && !static_dims(logical)) node.constant_ints(1);
    for (const Expr size : logical)
      node.require(less_equal(0, size), "the logical sizes must not be negative");
    const Shape expected = stored_shape(logical);
    const Shape stored = node.shape(0, static_cast<int>(expected.size()));
    for (size_t axis = 0; axis < stored.size(); ++axis) {
      node.require(equal(stored[axis], expected[axis]),
                   "the input must have the shape that the format gives to the logical shape");
    }
    node.set_output(0, node.dtype(0), logical);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (int axis = 0; axis < operands.inputs[0].rank(); ++axis) {
      if (const FormatPart* part = moving_part(axis)) {
        map.input(0)[axis] =
            part->block == 1 ? AxisUse::same(part->axis) : AxisUse::window(part->axis, 1, 0, 0, part->block);
      }
    }
  }

  void run(const Call& call) const override {
    const View& stored = call.inputs[0];
    Transfer(format(), call.outputs[0], stored, whole_box(stored.shape), false).copy(call.box);
  }
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_conversion(Registry& registry) {
  registry.add<layout::ToFormat>("lamina.ToFormat", {1, 1});
  registry.add<layout::FromFormat>("lamina.FromFormat", {2, 2});
}
