#include "ops/transformer/checks.h"

#include "kernels/math/convert.h"
#include "ops/math/checks.h"

namespace lamina::ops::transformer {

DType float_dtype(const Inference& node, std::initializer_list<size_t> inputs) {
  const size_t first = *inputs.begin();
  const DType dtype = check_domain(node.dtype(first), Domain::floats);
  for (const size_t input : inputs) {
    if (node.has_input(input) && node.dtype(input) != dtype) {
      fail<ModelError>("input {} is {}, but input {} is {}", input, name_of(node.dtype(input)), first,
                       name_of(dtype));
    }
  }
  return dtype;
}

void runs_in_float32(Inference& node, DType dtype) {
  node.runs_only_if(kernels::computed_as(dtype) == DType::float32, text("{} inputs", name_of(dtype)));
}

void check_indices(const Inference& node, size_t input, std::string_view name) {
  if (node.has_input(input) && node.dtype(input) != DType::int32 && node.dtype(input) != DType::int64)
    fail<ModelError>("'{}' must be int32 or int64, not {}", name, name_of(node.dtype(input)));
}

void check_paired(const Inference& node, size_t first, size_t second, std::string_view names) {
  if (node.has_input(first) != node.has_input(second)) fail<ModelError>("{} must be given together", names);
}

void require_shape(Inference& node, size_t input, const Shape& expected, std::string_view why) {
  if (!node.has_input(input)) return;
  const Shape shape = node.shape(input, static_cast<int>(expected.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) node.require(equal(shape[axis], expected[axis]), why);
}

void require_broadcast(Inference& node, const Shape& shape, const Shape& target, std::string_view why) {
  if (shape.size() > target.size())
    fail<ModelError>("{}, but {} has more axes than {}", why, shape_text(shape), shape_text(target));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr wanted = target[axis + target.size() - shape.size()];
    node.require(logical_or(equal(shape[axis], 1), equal(shape[axis], wanted)), why);
  }
}

int64_t count_attribute(const Inference& node, std::string_view name) {
  const int64_t count = node.attributes().get_int(name);
  if (count < 1 || count > INT32_MAX)
    fail<ModelError>("'{}' is {}, but must be from 1 to {}", name, count, INT32_MAX);
  return count;
}

int64_t static_dim(const Inference& node, size_t input, int axis) {
  const Expr dim = node.shape(input)[axis];
  return dim.is_constant() ? dim.value() : node.static_shape(input)[axis];
}

HeadShape merged_heads(Inference& node, size_t input, int64_t heads) {
  const Shape shape = node.shape(input, 3);
  node.require(equal(mod(shape[2], heads), 0), "the number of heads must divide the hidden size");
  return {shape[0], heads, shape[1], floor_div(shape[2], heads)};
}

HeadShape split_heads(Inference& node, size_t input) {
  const Shape shape = node.shape(input, 4);
  return {shape[0], shape[1], shape[2], shape[3]};
}

void require_attention(Inference& node, const HeadShape& q, const HeadShape& k, const HeadShape& v) {
  for (const Expr batch : {k.batch, v.batch})
    node.require(equal(batch, q.batch), "queries, keys and values must have the same batch size");
  node.require(equal(k.heads, v.heads), "keys and values must have the same number of heads");
  node.require(less(0, k.heads), "the keys need at least one head");
  node.require(equal(mod(q.heads, max(k.heads, 1)), 0),
               "the heads of the keys must divide those of the queries");
  node.require(equal(q.size, k.size), "queries and keys must have the same head size");
  node.require(equal(k.length, v.length), "there must be a value for each key");
}

Expr cached_length(Inference& node, size_t input, const HeadShape& k, const HeadShape& v) {
  check_paired(node, input, input + 1, "past_key and past_value");
  if (!node.has_input(input)) return 0;
  const Expr length = node.shape(input, 4)[2];
  require_shape(node, input, {k.batch, k.heads, length, k.size},
                "past_key must be [batch, key heads, past length, head size]");
  require_shape(node, input + 1, {v.batch, v.heads, length, v.size},
                "past_value must be [batch, key heads, past length, value head size]");
  return length;
}

}  // namespace lamina::ops::transformer
