// TensorArrays and TensorLists, as the operators of ops/tensorflow/lists.cpp.

#include <algorithm>

#include "base/error.h"
#include "base/tensor.h"
#include "formats/tensorflow/site.h"

namespace lamina::formats::tensorflow {
namespace {

constexpr size_t kNone = SIZE_MAX;

/// A TensorArray has the shape of its items as an attribute, and a TensorList as an input.
ValueId item_shape(const Site& site, size_t input) {
  if (input != kNone) return site.value(input);
  const std::vector<std::string_view> shapes = site.attr("element_shape").shapes;
  const DeclaredShape shape = shapes.empty() ? std::nullopt : parse_shape(shapes[0]);
  if (!shape) return kNoValue;
  Dims dims;
  for (const DeclaredDim& dim : *shape) dims.push_back(dim.size);
  return site.block.graph.add_constant(int_list(dims));
}

ValueId as_size(const Site& site, ValueId value) {
  return site.add("Reshape", {site.cast(value, DType::int64), site.block.graph.add_constant(int_list({}))});
}

ValueId plus(const Site& site, ValueId size, int64_t change) {
  return site.add("Add", {size, site.block.add_scalar(DType::int64, static_cast<double>(change))});
}

ValueId first_dim(const Site& site, ValueId tensor) {
  return as_size(site, site.add("Shape", {tensor}, {{"end", int64_t{1}}}));
}

Item make_list(const Site& site, ValueId items, ValueId size, ValueId shape, ValueId stacked = kNoValue) {
  return {Item::Kind::list, &site.block, {items, size, shape, stacked}};
}

Item blank(const Site& site, ValueId size, ValueId shape) {
  const DType dtype =
      dtype_of(site.type_attr(site.node.op.starts_with("TensorArray") ? "dtype" : "element_dtype"));
  const ValueId items = dtype == DType::undefined
                            ? site.add_unsupported("of items that are no plain tensors")[0].parts[0]
                            : site.add("SequenceEmpty", {}, {{"dtype", static_cast<int64_t>(dtype)}});
  Item list = make_list(site, items, size, shape);
  list.is_blank = true;
  return list;
}

Item empty(const Site& site, ValueId shape) {
  return blank(site, site.block.add_scalar(DType::int64, 0), shape);
}

/// A list that comes from an operator that Lamina lacks still gets its parts, so that the rest is looked at.
Item list_at(const Site& site, size_t input) {
  if (site.input(input).kind == Item::Kind::list) return site.input(input);
  const ValueId unknown = site.add_unsupported("on a list of unknown origin")[0].parts[0];
  return make_list(site, unknown, unknown, kNoValue);
}

/// With one index, `value` is an item, and with a list of them it has an item for each.
Item written(const Site& site, const Item& list, ValueId indices, ValueId value, bool is_one, bool grows) {
  ValueId size = list.parts[Item::kSize];
  if (grows) {
    const ValueId last = is_one ? indices : site.add("ReduceMax", {indices}, {{"keepdims", int64_t{0}}});
    size = site.add("Max", {size, plus(site, as_size(site, last), 1)});
  }
  const ValueId items = site.add("tf.ListWrite", {list.parts[Item::kItems], size, indices, value},
                                 {{"is_one", int64_t{is_one}}});
  Item result = make_list(site, items, size, list.parts[Item::kItemShape]);
  result.grows = list.grows;
  if (!is_one && list.is_blank)
    result.parts[Item::kStacked] = site.add("tf.ListOfRows", {size, indices, value});
  if (is_one && list.write.empty()) {
    result.variable = list.variable;
    result.write = {indices, value};
  }
  return result;
}

Item resized(const Site& site, const Item& list, ValueId size) {
  return make_list(site, site.add("tf.ListCut", {list.parts[Item::kItems], size}), size,
                   list.parts[Item::kItemShape]);
}

Item split(const Site& site, ValueId tensor, ValueId lengths) {
  return make_list(site, site.add("SplitToSequence", {tensor, lengths}), first_dim(site, lengths), kNoValue);
}

ValueIds reading(const Item& list, ValueId shape) {
  return {list.parts[Item::kItems], list.parts[Item::kSize], list.parts[Item::kItemShape], shape};
}

ValueId stacked(const Site& site, const Item& list, ValueId shape) {
  return list.parts[Item::kStacked] != kNoValue ? list.parts[Item::kStacked]
                                                : site.add("tf.ListStack", reading(list, shape));
}

ValueId gathered(const Site& site, ValueId rows, ValueId indices) {
  return site.add("tf.Gather", {rows, indices});
}

ValueId item_at(const Site& site, const Item& list, ValueId index, ValueId shape) {
  if (list.parts[Item::kStacked] != kNoValue && !list.may_be_ragged)
    return gathered(site, list.parts[Item::kStacked], index);
  ValueIds inputs = reading(list, shape);
  inputs.push_back(index);
  return site.add("tf.ListRead", std::move(inputs));
}

Items concatenated(const Site& site, const Item& list, ValueId shape) {
  return site.tensors(site.block.add_node("tf.ListConcat", site.label, reading(list, shape), {}, 2));
}

Items length(const Site& site, const Item& list) {
  return site.tensors({site.cast(list.parts[Item::kSize], DType::int32)});
}

std::optional<Items> import_array(const Site& site, std::string_view what) {
  if (what == "V3") {
    Item flow = blank(site, as_size(site, site.value(0)), item_shape(site, kNone));
    flow.grows = site.flag("dynamic_size");
    return Items{{}, flow};
  }
  if (what == "CloseV3") return Items();
  if (what == "SplitV3") return Items{split(site, site.value(1), site.value(2))};
  if (what == "SizeV3") return length(site, list_at(site, 1));
  if (what == "ConcatV3") return concatenated(site, list_at(site, 1), kNoValue);
  if (what == "ReadV3") return site.tensors({item_at(site, list_at(site, 2), site.value(1), kNoValue)});
  if (what == "GatherV3")
    return site.tensors(
        {gathered(site, stacked(site, list_at(site, 2), item_shape(site, kNone)), site.value(1))});
  if (what != "WriteV3" && what != "ScatterV3") return std::nullopt;
  const Item list = list_at(site, 3);
  return Items{written(site, list, site.value(1), site.value(2), what == "WriteV3", list.grows)};
}

std::optional<Item> make_or_change(const Site& site, std::string_view what) {
  if (what == "Reserve") return blank(site, as_size(site, site.value(1)), site.value(0));
  if (what == "Split") return split(site, site.value(0), site.value(2));
  if (what == "Resize") return resized(site, list_at(site, 0), as_size(site, site.value(1)));
  if (what == "FromTensor") {
    const ValueId rows = site.value(0);
    return make_list(site, site.add("SplitToSequence", {rows}, {{"keepdims", int64_t{0}}}),
                     first_dim(site, rows), site.value(1), rows);
  }
  if (what == "SetItem")
    return written(site, list_at(site, 0), site.value(1), site.value(2), true,
                   site.flag("resize_if_index_out_of_bounds"));
  if (what == "PushBack") {
    const Item list = list_at(site, 0);
    return written(site, list, list.parts[Item::kSize], site.value(1), true, true);
  }
  if (what == "ScatterIntoExistingList")
    return written(site, list_at(site, 0), site.value(2), site.value(1), false, true);
  if (what != "Scatter" && what != "ScatterV2") return std::nullopt;
  Item list = empty(site, site.value(2));
  if (what == "ScatterV2")
    list.parts[Item::kSize] = site.add("Max", {list.parts[Item::kSize], as_size(site, site.value(3))});
  return written(site, list, site.value(1), site.value(0), false, true);
}

std::optional<Items> import_list(const Site& site, std::string_view what) {
  if (std::optional<Item> list = make_or_change(site, what)) return Items{*std::move(list)};
  if (what == "Length") return length(site, list_at(site, 0));
  if (what == "GetItem") return site.tensors({item_at(site, list_at(site, 0), site.value(1), site.value(2))});
  if (what == "Stack") return site.tensors({stacked(site, list_at(site, 0), site.value(1))});
  if (what == "Gather")
    return site.tensors({gathered(site, stacked(site, list_at(site, 0), site.value(2)), site.value(1))});
  if (what == "Concat" || what == "ConcatV2")
    return concatenated(site, list_at(site, 0), item_shape(site, what == "Concat" ? kNone : 1));
  if (what != "PopBack") return std::nullopt;
  const Item list = list_at(site, 0);
  const ValueId last = plus(site, list.parts[Item::kSize], -1);
  return Items{resized(site, list, last), site.block.tensor(item_at(site, list, last, site.value(1)))};
}

}  // namespace

std::optional<Items> import_list_operator(const Site& site) {
  constexpr std::string_view kArray = "TensorArray";
  constexpr std::string_view kList = "TensorList";
  const std::string_view op = site.node.op;
  if (op == "EmptyTensorList") return Items{empty(site, site.value(0))};
  if (op.starts_with(kArray)) return import_array(site, op.substr(kArray.size()));
  return op.starts_with(kList) ? import_list(site, op.substr(kList.size())) : std::nullopt;
}

}  // namespace lamina::formats::tensorflow
