// The standard's RotaryEmbedding, and com.microsoft's, which has its inputs in another order.

#include "ops/transformer/checks.h"
#include "ops/transformer/families.h"
#include "ops/transformer/steps.h"

namespace lamina::ops::transformer {
namespace {

class RotaryEmbedding final : public Operator {
 public:
  explicit RotaryEmbedding(bool is_standard)
      : is_standard_(is_standard), cos_(is_standard ? 1 : 2), positions_(is_standard ? 3 : 1) {}

  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    const DType dtype = float_dtype(node, {0, cos_, cos_ + 1});
    runs_in_float32(node, dtype);
    node.runs_only_if(!attributes.get_flag("is_packed_batching"), "is_packed_batching");
    node.runs_only_if(attributes.get_float("scale", 1) == 1, "a scale other than 1");
    if (node.rank(0) != 3 && node.rank(0) != 4)
      fail<ModelError>("the input must have 3 or 4 axes, but its shape is {}", shape_text(node.shape(0)));
    node.set_output(0, dtype, node.shape(0));

    const Shape table = node.shape(cos_, node.has_input(positions_) ? 2 : 3);
    require_shape(node, cos_ + 1, table, "cos_cache and sin_cache must have one shape");
    const int64_t stated = attributes.get_int("rotary_embedding_dim", 0);
    rotated_ = stated != 0 ? stated : checked_mul(2, static_dim(node, cos_, node.rank(cos_) - 1));
    if (rotated_ < 1)
      fail<ModelError>("{} elements of a head are to be rotated, but it takes at least 2", rotated_);
    node.require(equal(2 * table.back(), rotated_), "the caches must have an entry for each rotated pair");

    const HeadShape x = heads_of(node, stated);
    node.require(stated == 0 ? equal(x.size, rotated_) : less_equal(rotated_, x.size),
                 stated == 0 ? "the caches must have an entry for each pair of a head"
                             : "rotary_embedding_dim must not exceed the head size");
    check_indices(node, positions_, "position_ids");
    is_offset_ = !is_standard_ && node.rank(positions_) < 2;
    if (is_offset_) {
      node.require(equal(sym::product(node.shape(positions_)), 1),
                   "position_ids must be one number, or [batch, length]");
    } else {
      const Shape tokens = node.has_input(positions_) ? node.shape(positions_, 2) : Shape{table[0], table[1]};
      require_broadcast(node, tokens, {x.batch, x.length}, "there must be a position for each token");
    }
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const ValueId x = steps.input(0);
    const Shape shape = steps.shape(x);
    Rotation rotation{steps.input(cos_), steps.input(cos_ + 1), steps.input(positions_), rotated_,
                      builder.node().attributes.get_flag("interleaved")};
    if (is_offset_) {
      const ValueId first = steps.reshape(steps.cast(rotation.positions, DType::int64), {1, 1});
      rotation.positions = steps.plus(first, steps.range(shape[shape.size() - 2]));
    }
    if (shape.size() == 4) {
      steps.set_output(0, rotate(steps, x, 1, rotation));
    } else {
      const Shape split = heads_ > 0 ? Shape{shape[0], shape[1], heads_, floor_div(shape[2], heads_)}
                                     : Shape{shape[0], shape[1], floor_div(shape[2], rotated_), rotated_};
      steps.set_output(0, steps.reshape(rotate(steps, steps.reshape(x, split), 2, rotation), shape));
    }
    return true;
  }

 private:
  HeadShape heads_of(Inference& node, int64_t stated_dim) {
    if (node.rank(0) == 4) return split_heads(node, 0);
    if (is_standard_ || stated_dim != 0) {
      heads_ = count_attribute(node, "num_heads");
      return merged_heads(node, 0, heads_);
    }
    const Shape& x = node.shape(0);
    node.require(equal(mod(x[2], rotated_), 0),
                 "the hidden size must be a multiple of twice the caches' width");
    const Expr heads = floor_div(x[2], rotated_);
    if (const int64_t stated = node.attributes().get_int("num_heads", 0); stated != 0)
      node.require(equal(heads, stated), "the caches must have an entry for each pair of a head");
    return {x[0], heads, x[1], rotated_};
  }

  bool is_standard_;
  size_t cos_;  ///< The sines are the next input.
  size_t positions_;
  int64_t rotated_ = 0;
  int64_t heads_ = 0;       ///< Of an input with 3 axes. With 0, each is as wide as what is rotated.
  bool is_offset_ = false;  ///< Only the first token's position is given.
};

}  // namespace

void register_rotary_embeddings(Registry& registry) {
  registry.add<RotaryEmbedding>("RotaryEmbedding", {3, 4}, true);
  registry.add<RotaryEmbedding>("com.microsoft.RotaryEmbedding", {4, 4}, false);
}

}  // namespace lamina::ops::transformer
