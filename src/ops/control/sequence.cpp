// A sequence whose items are known one by one is lowered to a SequenceConstruct, and its readers then take
// the items themselves. So the sequences that exporters write for `split` and `stack` end no segment.
#include <numeric>

#include "ops/builder.h"
#include "ops/control/families.h"
#include "ops/control/tensors.h"
#include "ops/control/types.h"

namespace lamina::ops::control {
namespace {

/// The most items that are followed one by one.
constexpr int64_t kMaxKnownItems = 1024;

const Type& sequence_input(const Inference& node) {
  const Type& type = node.input(0);
  if (type.is_tensor() && !type.shape) throw Blocked{0, Blocked::Need::rank};
  if (!type.sequence) fail<ModelError>("input 0 must be a sequence");
  return type;
}

/// The values of the first input's items, if a SequenceConstruct makes it.
std::optional<ValueIds> constructed_items(const Builder& builder) {
  const Node* producer = builder.producer(builder.input(0));
  if (producer == nullptr || !producer->op.starts_with("Sequence")) return std::nullopt;
  if (producer->op == "SequenceEmpty") return ValueIds();
  return producer->op == "SequenceConstruct" ? std::optional(producer->inputs) : std::nullopt;
}

/// The optional `position` input of an operator that reads, inserts or erases one item.
class Positioned : public DynamicOperator {
 protected:
  /// `past_end` is 1 if the position may be the sequence's length.
  Positioned(size_t input, int64_t past_end) : input_(input), past_end_(past_end) {}

  /// Sets `known_` if the items are known and the position is a constant.
  void infer_position(Inference& node) {
    const Type::Sequence& sequence = *sequence_input(node).sequence;
    const Expr last = sequence.length + past_end_ - 1;
    const std::optional<Expr> position = node.has_input(input_) ? scalar_of(node, input_) : last;
    if (!position) return;
    if (!node.has_input(input_) || node.surroundings().is_from_input_sizes(*position)) {
      node.require(
          sym::logical_and(sym::less_equal(-sequence.length, *position), sym::less_equal(*position, last)),
          "the position must lie within the sequence");
    }
    if (!sequence.items || !position->is_constant()) return;
    known_ = position->value() + (position->value() < 0 ? std::ssize(*sequence.items) : 0);
  }

  int64_t position_in(const DynamicCall& call) const {
    const int64_t length = std::ssize(sequence_in(call.inputs[0]));
    const bool given = input_ < call.inputs.size() && !call.inputs[input_].empty();
    const int64_t position = given ? scalar_in(call.inputs[input_]) : length + past_end_ - 1;
    if (position < -length || position >= length + past_end_) {
      fail<InputError>("position {} is outside a sequence of {} tensors", position, length);
    }
    return position < 0 ? position + length : position;
  }

  std::optional<int64_t> known_;

 private:
  size_t input_;
  int64_t past_end_;
};

class SequenceEmpty final : public DynamicOperator {
  void infer(Inference& node) override {
    const int64_t code = node.attributes().get_int("dtype", 1);
    const std::optional<DType> dtype = dtype_from_code(code);
    if (!dtype) fail<UnsupportedError>("Lamina has no element type {}", code);
    node.output(0) = sequence_of(*dtype, {});
  }
  void run(const DynamicCall& call) const override { call.outputs[0] = sequence_data({}); }
};

class SequenceConstruct final : public DynamicOperator {
  void infer(Inference& node) override {
    node.output(0) = sequence_of(DType::undefined, input_types(node, 0));
  }
  void run(const DynamicCall& call) const override {
    std::vector<Tensor> items;
    for (const Data& input : call.inputs) items.push_back(tensor_in(input));
    call.outputs[0] = sequence_data(std::move(items));
  }
};

class SequenceLength final : public DynamicOperator {
  void infer(Inference& node) override {
    node.set_output(0, DType::int64, {});
    node.set_elements(0, {{sequence_input(node).sequence->length}});
  }
  void run(const DynamicCall& call) const override {
    call.outputs[0].tensor = scalar_tensor(DType::int64, std::ssize(sequence_in(call.inputs[0])));
  }
};

class SequenceAt final : public Positioned {
 public:
  SequenceAt() : Positioned(1, 0) {}

  void infer(Inference& node) override {
    infer_position(node);
    node.output(0) = known_ ? (*node.input(0).sequence->items)[*known_] : unpacked(node, node.input(0));
  }

  bool lower(Builder& builder) const override {
    const std::optional<ValueIds> items = constructed_items(builder);
    if (known_ && items) builder.replace_output(0, (*items)[*known_]);
    return known_ && items;
  }

  void run(const DynamicCall& call) const override {
    call.outputs[0].tensor = sequence_in(call.inputs[0])[position_in(call)];
  }
};

class SequenceInsert final : public Positioned {
 public:
  SequenceInsert() : Positioned(2, 1) {}

  void infer(Inference& node) override {
    infer_position(node);
    const Type& sequence = node.input(0);
    const Type& item = node.input(1);
    if (known_ && std::ssize(*sequence.sequence->items) < kMaxKnownItems) {
      std::vector<Type> items = *sequence.sequence->items;
      items.insert(items.begin() + *known_, item);
      node.output(0) = sequence_of(sequence.dtype, std::move(items));
    } else {
      node.output(0) =
          sequence_of(common_dtype(sequence.dtype, item.dtype),
                      holds_nothing(sequence) ? item.shape : common_shape(sequence.shape, item.shape),
                      sequence.sequence->length + 1);
    }
  }

  bool lower(Builder& builder) const override {
    std::optional<ValueIds> items = constructed_items(builder);
    if (!known_ || !items) return false;
    items->insert(items->begin() + *known_, builder.input(1));
    builder.replace_output(0, builder.add("SequenceConstruct", *items));
    return true;
  }

  void run(const DynamicCall& call) const override {
    std::vector<Tensor> items = sequence_in(call.inputs[0]);
    items.insert(items.begin() + position_in(call), tensor_in(call.inputs[1]));
    call.outputs[0] = sequence_data(std::move(items));
  }
};

class SequenceErase final : public Positioned {
 public:
  SequenceErase() : Positioned(1, 0) {}

  void infer(Inference& node) override {
    infer_position(node);
    const Type& sequence = node.input(0);
    node.output(0) = sequence_of(sequence.dtype, sequence.shape, sequence.sequence->length - 1);
    if (!known_) return;
    std::vector<Type> items = *sequence.sequence->items;
    items.erase(items.begin() + *known_);
    node.output(0) = sequence_of(sequence.dtype, std::move(items));
  }

  void run(const DynamicCall& call) const override {
    std::vector<Tensor> items = sequence_in(call.inputs[0]);
    items.erase(items.begin() + position_in(call));
    call.outputs[0] = sequence_data(std::move(items));
  }
};

class SplitToSequence final : public DynamicOperator {
 public:
  void infer(Inference& node) override {
    Shape shape = node.shape(0);
    axis_ = Inference::axis(node.attributes().get_int("axis", 0), static_cast<int>(shape.size()));
    keeps_axis_ = node.has_input(1) || node.attributes().get_flag("keepdims", true);
    const Expr size = shape[axis_];
    const auto item_shape = [&](Expr part) {
      Shape result = shape;
      result[axis_] = part;
      if (!keeps_axis_) result.erase(result.begin() + axis_);
      return result;
    };

    if (node.has_input(1) && node.rank(1) > 0) {
      const Shape lengths = node.shape(1, 1);
      node.output(0) = sequence_of(node.dtype(0), item_shape(kVaries), lengths[0]);
      if (!elements_of(node.input(1))) return;
      parts_ = node.ints(1);
      for (const Expr part : parts_)
        node.require(sym::less_equal(0, part), "a part cannot have a negative size");
      node.require(sym::equal(std::accumulate(parts_.begin(), parts_.end(), Expr(0)), size),
                   "the parts must add up to the axis");
    } else {
      const Expr part = node.has_input(1) ? node.ints(1).at(0) : 1;
      node.require(sym::less(0, part), "the size of a part must be positive");
      const Expr count = sym::ceil_div(size, part);
      node.output(0) =
          sequence_of(node.dtype(0), item_shape(sym::mod(size, part) == 0 ? part : kVaries), count);
      if (!count.is_constant() || count.value() > kMaxKnownItems) return;
      for (int64_t index = 1; index <= count.value(); ++index)
        parts_.push_back(index < count.value() ? part : size - part * (index - 1));
    }
    std::vector<Type> items;
    for (const Expr part : parts_) items.push_back(Type::tensor(node.dtype(0), item_shape(part)));
    node.output(0) = sequence_of(node.dtype(0), std::move(items));
  }

  bool lower(Builder& builder) const override {
    if (parts_.empty()) return false;
    ValueIds items = builder.add_node("Split", {builder.input(0), builder.ints(parts_)},
                                      {{"axis", int64_t{axis_}}}, parts_.size());
    if (!keeps_axis_) {
      for (ValueId& item : items)
        item = builder.add("Squeeze", {item, builder.constant(int_list(Dims{axis_}))});
    }
    builder.replace_output(0, builder.add("SequenceConstruct", items));
    return true;
  }

  void run(const DynamicCall& call) const override {
    const Tensor& tensor = call.inputs[0].tensor;
    const int64_t size = tensor.shape()[axis_];
    const bool given = call.inputs.size() > 1 && call.inputs[1].tensor;
    std::vector<int64_t> parts = given ? to_ints(call.inputs[1].tensor) : std::vector<int64_t>{1};
    if (!given || call.inputs[1].tensor.shape().empty()) {
      const int64_t part = parts[0];
      parts.assign(static_cast<size_t>(size / part), part);
      if (size % part != 0) parts.push_back(size % part);
    }
    std::vector<Tensor> items;
    int64_t begin = 0;
    for (const int64_t part : parts) {
      if (part < 0 || part > size - begin) break;
      items.push_back(take(tensor, axis_, {begin, begin + part}, keeps_axis_));
      begin += part;
    }
    if (begin != size || items.size() != parts.size())
      fail<InputError>("the parts {} do not add up to {}", list_text(parts), size);
    call.outputs[0] = sequence_data(std::move(items));
  }

 private:
  int axis_ = 0;
  bool keeps_axis_ = true;
  std::vector<Expr> parts_;
};

class ConcatFromSequence final : public DynamicOperator {
 public:
  void infer(Inference& node) override {
    axis_ = node.attributes().get_int("axis");
    new_axis_ = node.attributes().get_flag("new_axis");
    const Type& sequence = sequence_input(node);
    const Expr length = sequence.sequence->length;
    node.require(sym::less(0, length), "the sequence must not be empty");
    node.output(0).dtype = sequence.dtype;
    if (!sequence.shape) return;
    const int axis = Inference::axis(axis_, static_cast<int>(sequence.shape->size()) + (new_axis_ ? 1 : 0));
    Shape shape = *sequence.shape;
    if (sequence.sequence->items) {
      shape = *sequence.sequence->items->front().shape;
      join_items(node, *sequence.sequence->items, axis, shape);
    } else if (!new_axis_ && shape[axis] != kVaries) {
      shape[axis] = shape[axis] * length;
    }
    if (new_axis_) shape.insert(shape.begin() + axis, length);
    node.set_output(0, sequence.dtype, *unpacked(node, Type::tensor(sequence.dtype, shape)).shape);
  }

  bool lower(Builder& builder) const override {
    std::optional<ValueIds> items = constructed_items(builder);
    if (!items || !builder.type(builder.input(0)).shape) return false;
    if (new_axis_) {
      for (ValueId& item : *items)
        item = builder.add("Unsqueeze", {item, builder.constant(int_list(Dims{axis_}))});
    }
    builder.replace_output(0, builder.add("Concat", *items, {{"axis", axis_}}));
    return true;
  }

  void run(const DynamicCall& call) const override {
    call.outputs[0].tensor = join_tensors(sequence_in(call.inputs[0]), axis_, new_axis_);
  }

 private:
  void join_items(Inference& node, std::span<const Type> items, int joined, Shape& shape) const {
    for (const Type& item : items.subspan(1)) {
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (axis == joined && !new_axis_) {
          shape[axis] = shape[axis] + (*item.shape)[axis];
        } else {
          node.require(sym::equal(shape[axis], (*item.shape)[axis]),
                       "the tensors must agree on the other axes");
        }
      }
    }
  }

  int64_t axis_ = 0;
  bool new_axis_ = false;
};

}  // namespace

void register_sequences(Registry& registry) {
  registry.add<SequenceEmpty>("SequenceEmpty", {0, 0});
  registry.add<SequenceConstruct>("SequenceConstruct", {1, Arity::kMany});
  registry.add<SequenceLength>("SequenceLength", {1, 1});
  registry.add<SequenceAt>("SequenceAt", {2, 2});
  registry.add<SequenceInsert>("SequenceInsert", {2, 3});
  registry.add<SequenceErase>("SequenceErase", {1, 2});
  registry.add<SplitToSequence>("SplitToSequence", {1, 2});
  registry.add<ConcatFromSequence>("ConcatFromSequence", {1, 1});
}

}  // namespace lamina::ops::control
