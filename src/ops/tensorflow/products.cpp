// Matrix products, and the bias that follows one.

#include "ops/dtype_attribute.h"
#include "ops/math/checks.h"
#include "ops/tensorflow/terms.h"

namespace lamina::ops::tensorflow {
namespace {

/// The input's matrices, transposed if the attribute says so, in the type of the product.
Term factor(Expander& x, const Term& input, std::string_view transposes) {
  if (input.rank() < 2) fail<ModelError>("an input must hold matrices, but is {}", shape_text(input.shape()));
  std::vector<int64_t> order = axes_from(0, input.rank());
  if (x.attributes().get_flag(transposes)) std::swap(order.back(), order[order.size() - 2]);
  return Term(x, x.transpose(input.id(), order)).cast(dtype_attribute(x.attributes(), "Tout", input.dtype()));
}

void matmul(Expander& x) {
  const Term a = factor(x, ranked_term(x, 0, 2, "a"), "transpose_a");
  a.apply("MatMul", factor(x, ranked_term(x, 1, 2, "b"), "transpose_b")).set_output();
}

void batch_matmul(Expander& x) {
  const Term a = factor(x, term(x, 0), "adj_x");
  const Term b = factor(x, term(x, 1), "adj_y");
  if (x.node().op == "tf.BatchMatMul") {
    const auto batch = [](const Shape& shape) { return Shape(shape.begin(), shape.end() - 2); };
    require_same_dims(x, batch(a.shape()), batch(b.shape()), "the batch dims must agree");
  }
  a.apply("MatMul", b).set_output();
}

void einsum(Expander& x) {
  const Attributes equation{{"equation", x.attributes().get_string("equation", "")}};
  (x.input_count() == 1 ? term(x, 0).apply("Einsum", equation)
                        : term(x, 0).apply("Einsum", term(x, 1), equation))
      .set_output();
}

void bias_add(Expander& x) {
  const std::string format = x.attributes().get_string("data_format", "NHWC");
  if (format != "NHWC" && format != "NCHW")
    fail<ModelError>("'data_format' is '{}', but must be 'NHWC' or 'NCHW'", format);
  const Term a = term(x, 0);
  const Term bias = ranked_term(x, 1, 1, "bias");
  if (a.rank() < 2)
    fail<ModelError>("the input must have at least two axes, but is {}", shape_text(a.shape()));
  const int axis = format == "NCHW" ? 1 : a.rank() - 1;
  x.require(sym::equal(a.shape()[axis], bias.shape()[0]), "each channel needs one bias");
  (a + bias.padded_to(a.rank() - axis)).set_output();
}

void cross(Expander& x) {
  const Shape shape = term(x, 0).shape();
  require_same_dims(x, shape, term(x, 1).shape(), "the inputs must have one shape");
  x.require(shape.empty() ? Expr(0) : sym::equal(shape.back(), 3), "the last dim must be 3");
  const auto rotated = [&](size_t input, int64_t by) {
    return term(x, input).apply("Gather", Term(x, x.list({by, (by + 1) % 3, (by + 2) % 3})),
                                {{"axis", int64_t{-1}}});
  };
  (rotated(0, 1) * rotated(1, 2) - rotated(0, 2) * rotated(1, 1)).set_output();
}

constexpr NamedRecipe kRecipes[] = {
    {"BatchMatMul", {2, 2}, batch_matmul},
    {"BatchMatMulV2", {2, 2}, batch_matmul},
    {"BatchMatMulV3", {2, 2}, batch_matmul},
    {"BiasAdd", {2, 2}, bias_add},
    {"BiasAddV1", {2, 2}, bias_add},
    {"Cross", {2, 2}, cross},
    {"Einsum", {1, 2}, einsum},
    {"MatMul", {2, 2}, matmul},
};

}  // namespace

void register_products(Registry& registry) { add_named_recipes(registry, kRecipes); }

}  // namespace lamina::ops::tensorflow
