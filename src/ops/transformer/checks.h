#pragma once

#include "ops/inference.h"

// What the shape rules of the transformer operators have in common. Checks pass over an absent input.
namespace lamina::ops::transformer {

/// The one float dtype of these inputs. The first of them must be present.
DType float_dtype(const Inference& node, std::initializer_list<size_t> inputs);
/// Makes the node run only on float32, and on the types that are computed as that.
void runs_in_float32(Inference& node, DType dtype);
/// Throws ModelError unless the input is int32 or int64.
void check_indices(const Inference& node, size_t input, std::string_view name);
/// Throws ModelError unless both inputs are present, or neither. `names` is like "past_key and past_value".
void check_paired(const Inference& node, size_t first, size_t second, std::string_view names);

void require_shape(Inference& node, size_t input, const Shape& expected, std::string_view why);
/// Requires that a shape broadcasts to `target` without changing it.
void require_broadcast(Inference& node, const Shape& shape, const Shape& target, std::string_view why);

/// An attribute that must be there, and at least 1.
int64_t count_attribute(const Inference& node, std::string_view name);
/// The number in one dim of an input. If that is symbolic, the node waits until it is known.
int64_t static_dim(const Inference& node, size_t input, int axis);

/// [batch, heads, length, size]
struct HeadShape {
  Expr batch;
  Expr heads;
  Expr length;
  Expr size;

  Shape split() const { return {batch, heads, length, size}; }
  Shape merged() const { return {batch, length, heads * size}; }
};

/// Of an input that is [batch, length, heads * size].
HeadShape merged_heads(Inference& node, size_t input, int64_t heads);
/// Of an input that is [batch, heads, length, size].
HeadShape split_heads(Inference& node, size_t input);

/// Requires that queries, keys and values fit each other.
void require_attention(Inference& node, const HeadShape& q, const HeadShape& k, const HeadShape& v);
/// The length of a cache of keys at `input` and of values after it, which `k` and `v` extend; or 0.
Expr cached_length(Inference& node, size_t input, const HeadShape& k, const HeadShape& v);

}  // namespace lamina::ops::transformer
