// A list is a sequence, which ends with the last item that was written, and a size. Other items are zeros.

#include <cstring>

#include "ops/control/tensors.h"
#include "ops/control/types.h"
#include "ops/tensorflow/families.h"

namespace lamina::ops::tensorflow {
namespace {

using control::kVaries;
using control::scalar_in;
using control::sequence_in;

constexpr int64_t kLongestList = int64_t{1} << 24;

const Type& items_input(const Inference& node) {
  const Type& type = node.input(0);
  if (type.is_tensor() && !type.shape) throw Blocked{0, Blocked::Need::rank};
  if (!type.sequence) fail<ModelError>("input 0 must be a list");
  return type;
}

int64_t size_in(const Data& data) {
  const int64_t size = scalar_in(data);
  if (size < 0 || size > kLongestList) fail<InputError>("a list cannot have {} items", size);
  return size;
}

size_t checked_index(int64_t index, int64_t size) {
  if (index < 0 || index >= size) fail<InputError>("index {} is outside a list of {} items", index, size);
  return static_cast<size_t>(index);
}

Tensor zeros(DType dtype, std::vector<int64_t> shape) {
  Tensor tensor(dtype, std::move(shape));
  if (tensor.size() > 0) std::memset(tensor.data(), 0, static_cast<size_t>(byte_size(tensor)));
  return tensor;
}

/// The inputs are the items, the size, and an index with its item, or a list of indices with a row for each.
class Write final : public DynamicOperator {
 public:
  void infer(Inference& node) override {
    is_one_ = node.attributes().get_flag("is_one");
    const Type& list = items_input(node);
    std::optional<Shape> item = node.input(3).shape;
    if (item && !is_one_) {
      if (item->empty()) fail<ModelError>("a scalar has no rows to scatter");
      node.require(equal(node.shape(2, 1)[0], item->front()), "there must be an index for each row");
      item->erase(item->begin());
    }
    node.output(0) =
        control::sequence_of(control::common_dtype(list.dtype, node.input(3).dtype),
                             control::holds_nothing(list) ? item : control::common_shape(list.shape, item),
                             node.surroundings().new_size("it is the number of items written"));
  }

  void run(const DynamicCall& call) const override {
    std::vector<Tensor> items = sequence_in(call.inputs[0]);
    const Tensor& value = control::tensor_in(call.inputs[3]);
    const std::vector<int64_t> indices =
        is_one_ ? std::vector{scalar_in(call.inputs[2])} : to_ints(control::tensor_in(call.inputs[2]));
    if (!is_one_ && (value.shape().empty() || value.shape()[0] != std::ssize(indices)))
      fail<InputError>("{} indices do not suit a tensor of shape {}", indices.size(),
                       list_text(value.shape()));
    for (int64_t row = 0; row < std::ssize(indices); ++row) {
      const Tensor item = is_one_ ? value : control::take(value, 0, {row, row + 1}, false);
      const size_t index = checked_index(indices[row], size_in(call.inputs[1]));
      if (index > items.size()) items.resize(index, zeros(item.dtype(), item.shape()));
      (index == items.size() ? items.emplace_back() : items[index]) = item;
    }
    call.outputs[0] = control::sequence_data(std::move(items));
  }

 private:
  bool is_one_ = false;
};

/// Drops the items past a size.
class Cut final : public DynamicOperator {
  void infer(Inference& node) override {
    const Type& list = items_input(node);
    node.output(0) =
        control::sequence_of(list.dtype, list.shape, min(list.sequence->length, max(node.ints(1).at(0), 0)));
  }

  void run(const DynamicCall& call) const override {
    const std::vector<Tensor>& items = sequence_in(call.inputs[0]);
    call.outputs[0] = control::sequence_data(
        {items.begin(), items.begin() + std::min(std::ssize(items), size_in(call.inputs[1]))});
  }
};

/// The inputs are the items, the size, and two optional shapes of an item, which may hold -1 or be -1. The
/// params are the dims that inference knows of an item, with -1 for the others.
class Reader : public DynamicOperator {
 protected:
  /// The type of a list that has any number of such items.
  Type infer_items(Inference& node) {
    const Type& list = items_input(node);
    dtype_ = node.dtype(0);
    std::optional<Shape> shape = control::holds_nothing(list) ? std::nullopt : list.shape;
    for (const size_t index : {2, 3}) {
      const std::optional<Elements> dims =
          node.has_input(index) && control::holds_nothing(list) && node.rank(index) == 1
              ? elements_of(node.input(index))
              : std::nullopt;
      if (!dims || (shape && shape->size() != dims->size())) continue;
      if (!shape) shape = Shape(dims->size(), kVaries);
      for (size_t axis = 0; axis < dims->size(); ++axis) {
        if (sym::range_of((*dims)[axis].numerator).min >= 0) (*shape)[axis] = (*dims)[axis].numerator;
      }
    }
    has_rank_ = shape.has_value();
    for (size_t axis = 0; has_rank_ && axis < shape->size(); ++axis) {
      // A formula from a loop's body need not be a valid size where that never ran.
      Expr& dim = (*shape)[axis];
      if (dim != kVaries) dim = max(dim, 0);
      node.add_param(dim);
    }
    return {.dtype = dtype_, .shape = std::move(shape)};
  }

  /// An item that was never written. If `is_needed` is false, unknown dims are 0.
  Tensor blank(const DynamicCall& call, bool is_needed) const {
    if (const std::vector<Tensor>& items = sequence_in(call.inputs[0]); !items.empty())
      return zeros(dtype_, items[0].shape());
    std::optional<std::vector<int64_t>> shape;
    if (has_rank_) shape = to_vector(call.params);
    for (const Data& given : call.inputs.subspan(2, 2)) {
      if (!given.tensor || given.tensor.shape().size() != 1) continue;
      const std::vector<int64_t> dims = to_ints(given.tensor);
      if (!shape) shape = dims;
      for (size_t axis = 0; axis < std::min(dims.size(), shape->size()); ++axis) {
        if ((*shape)[axis] < 0) (*shape)[axis] = dims[axis];
      }
    }
    if (!shape || (is_needed && std::ranges::any_of(*shape, [](int64_t dim) { return dim < 0; })))
      fail<InputError>("the list has no item yet, and the shape of its items is not given");
    for (int64_t& dim : *shape) dim = std::max<int64_t>(dim, 0);
    return zeros(dtype_, *std::move(shape));
  }

  std::vector<Tensor> all_items(const DynamicCall& call) const {
    std::vector<Tensor> items = sequence_in(call.inputs[0]);
    const auto size = static_cast<size_t>(size_in(call.inputs[1]));
    items.resize(size, size > items.size() ? blank(call, true) : Tensor());
    return items;
  }

  static Expr size_of_list(Inference& node) {
    const Expr size = node.ints(1).at(0);
    node.require(less_equal(0, size), "the size of a list must not be negative");
    return size;
  }

  DType dtype_ = DType::undefined;
  bool has_rank_ = false;
};

class Read final : public Reader {
  void infer(Inference& node) override { node.output(0) = control::unpacked(node, infer_items(node)); }

  void run(const DynamicCall& call) const override {
    const std::vector<Tensor>& items = sequence_in(call.inputs[0]);
    const size_t index = checked_index(scalar_in(call.inputs[4]), size_in(call.inputs[1]));
    call.outputs[0].tensor = index < items.size() ? items[index] : blank(call, true);
  }
};

class Stack final : public Reader {
  void infer(Inference& node) override {
    Type item = control::unpacked(node, infer_items(node));
    node.output(0).dtype = dtype_;
    if (!item.shape) return;
    item.shape->insert(item.shape->begin(), size_of_list(node));
    node.set_output(0, dtype_, *item.shape);
  }

  void run(const DynamicCall& call) const override {
    const std::vector<Tensor> items = all_items(call);
    std::vector<int64_t> none = items.empty() ? blank(call, false).shape() : std::vector<int64_t>();
    none.insert(none.begin(), 0);
    call.outputs[0].tensor = items.empty() ? Tensor(dtype_, none) : control::join_tensors(items, 0, true);
  }
};

/// The second output has the length of each item.
class Concat final : public Reader {
  void infer(Inference& node) override {
    Type item = infer_items(node);
    const Expr size = size_of_list(node);
    if (item.shape && item.shape->empty()) fail<ModelError>("scalars cannot be concatenated");
    if (item.shape && item.shape->front() != kVaries) item.shape->front() = item.shape->front() * size;
    node.output(0) = control::unpacked(node, item);
    node.set_output(1, DType::int64, {size});
  }

  void run(const DynamicCall& call) const override {
    const std::vector<Tensor> items = all_items(call);
    std::vector<int64_t> none = items.empty() ? blank(call, false).shape() : items[0].shape();
    if (none.empty()) fail<InputError>("scalars cannot be concatenated");
    none[0] = 0;
    call.outputs[0].tensor = items.empty() ? Tensor(dtype_, none) : control::join_tensors(items, 0, false);
    Dims lengths;
    for (const Tensor& item : items) lengths.push_back(item.shape()[0]);
    if (call.outputs.size() > 1) call.outputs[1].tensor = int_list(lengths);
  }
};

/// All items of a list as one tensor, from its size, the indices that were written, and a row for each.
/// The optional shape of an item holds even if there are no rows, as after a loop that made no trip.
void list_of_rows(Expander& x) {
  const ValueId indices = x.with_rank(x.input(1), 1, "indices");
  Shape shape = x.shape(x.input(2));
  if (shape.empty()) fail<ModelError>("a scalar has no rows to scatter");
  const Expr count = std::exchange(shape[0], x.ints(x.input(0)).at(0));
  x.require(equal(count, x.shape(indices)[0]), "there must be an index for each row");
  x.require(less_equal(0, shape[0]), "the size of a list must not be negative");
  ValueId rows = x.input(2);
  const std::optional<Elements> stated =
      x.input(3) != kNoValue && x.rank(x.input(3)) == 1 ? elements_of(x.type(x.input(3))) : std::nullopt;
  for (size_t axis = 1; stated && stated->size() + 1 == shape.size() && axis < shape.size(); ++axis) {
    const Expr dim = (*stated)[axis - 1].numerator;
    if (!dim.is_constant() || dim.value() < 0 || dim == shape[axis]) continue;
    x.require(sym::logical_or(equal(count, 0), equal(shape[axis], dim)),
              "an item must have the shape that its list states");
    shape[axis] = dim;
  }
  Shape wanted = shape;
  wanted[0] = count;
  if (wanted != x.shape(rows)) rows = x.reshape(rows, wanted);
  // A negative index must fail, not count from the end.
  const ValueId places = x.cast(x.reshape(indices, {count, 1}), DType::int64);
  const ValueId checked = x("Where", {x("Less", {places, x.integer(0)}), x.integer(INT32_MAX), places});
  x.set_output(0, x("ScatterND", {x.expand(x.number(x.dtype(x.input(2)), 0), shape), checked, rows}));
}

}  // namespace

void register_lists(Registry& registry) {
  registry.add<Write>("tf.ListWrite", {4, 4});
  registry.add<Cut>("tf.ListCut", {2, 2});
  registry.add<Read>("tf.ListRead", {5, 5});
  registry.add<Stack>("tf.ListStack", {4, 4});
  registry.add<Concat>("tf.ListConcat", {4, 4, 2});
  registry.add<Expansion>("tf.ListOfRows", {3, 4}, list_of_rows);
}

}  // namespace lamina::ops::tensorflow
