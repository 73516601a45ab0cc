// Elementwise steps that a convolution or a matrix product takes on its way out.

#include <cmath>

#include "base/tensor.h"
#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "compile/fusion/product.h"

namespace lamina::compile::fusion {
namespace {

using Numbers = std::vector<double>;

/// Taking a residual moves a product past the nodes that make it, and keeps its input alive meanwhile.
constexpr int kMaxDelay = 4;
/// A bias is written out, so a scalar must not become a huge one.
constexpr int64_t kMaxColumns = int64_t{1} << 20;

/// A number for each column, if the value is a constant that varies along no other axis.
std::optional<Numbers> by_column(const Rewriter& graph, ValueId value, const Product& product) {
  const Tensor& constant = graph.type(value).constant;
  const Expr columns = product.shape[product.column_axis()];
  if (!constant || !columns.is_constant() || columns == 0 || columns.value() > kMaxColumns)
    return std::nullopt;
  if (constant.size() == 1) return Numbers(columns.value(), to_doubles(constant)[0]);
  const size_t rank = constant.shape().size();
  const size_t from_end = product.shape.size() - product.column_axis();
  if (columns != constant.size() || rank < from_end || columns != constant.shape()[rank - from_end])
    return std::nullopt;
  return to_doubles(constant);
}

/// Zeros if there is none.
std::optional<Numbers> constant_bias(const Rewriter& graph, const Product& product, size_t columns) {
  if (product.bias == kNoValue) return Numbers(columns);
  const Tensor& bias = graph.type(product.bias).constant;
  return bias ? std::optional(to_doubles(bias)) : std::nullopt;
}

ValueId add_vector(Rewriter& graph, const Numbers& numbers) {
  return graph.constant(tensor_of_doubles(DType::float32, Dims(1, std::ssize(numbers)), numbers));
}

bool take_bias(Rewriter& graph, Product& product, ValueId operand, double sign) {
  const std::optional<Numbers> shifts = by_column(graph, operand, product);
  std::optional<Numbers> bias = shifts ? constant_bias(graph, product, shifts->size()) : std::nullopt;
  if (!bias) return false;
  for (size_t column = 0; column < bias->size(); ++column) (*bias)[column] += sign * (*shifts)[column];
  product.bias = add_vector(graph, *bias);
  return true;
}

/// The factors, arranged to broadcast to the weights.
Tensor spread(const Numbers& factors, const Product& product, const std::vector<int64_t>& weights) {
  Dims shape(weights.size(), 1);
  const int64_t groups = product.attributes.get_int("group", 1);
  if (product.kind != Product::Kind::transposed_convolution || groups == 1) {
    shape[product.kind == Product::Kind::convolution ? 0 : 1] = std::ssize(factors);
    return tensor_of_doubles(DType::float32, shape, factors);
  }
  std::copy_n(weights.begin(), 2, shape.begin());
  Numbers repeated;
  for (int64_t channel = 0; channel < weights[0]; ++channel) {
    const auto first = factors.begin() + channel / (weights[0] / groups) * weights[1];
    repeated.insert(repeated.end(), first, first + weights[1]);
  }
  return tensor_of_doubles(DType::float32, shape, repeated);
}

bool scale_weights(Rewriter& graph, Product& product, const Numbers& factors) {
  const Tensor weights = graph.type(product.weights).constant;
  // With a constant input too, folding could read the weights before they are made.
  if (!weights || weights.size() == 0 || graph.type(product.input).constant ||
      (product.kind == Product::Kind::matrix && weights.shape().size() != 2)) {
    return false;
  }
  ScaledWeights scaled{weights, spread(factors, product, weights.shape())};
  auto& pending = graph.draft().scaled_weights;
  if (const auto earlier = pending.find(product.weights); earlier != pending.end()) {
    scaled.source = earlier->second.source;
    auto* combined = scaled.factors.data<float>();
    for (int64_t i = 0; i < scaled.factors.size(); ++i)
      combined[i] *= earlier->second.factors.data<float>()[i];
  }
  const Tensor unknown = scalar(DType::float32, std::nan(""));
  product.weights =
      graph.constant(Tensor::borrow(DType::float32, weights.shape(), unknown.data(),
                                    std::vector<int64_t>(weights.shape().size()), unknown.owner()));
  pending[product.weights] = std::move(scaled);
  return true;
}

bool take_scale(Rewriter& graph, Product& product, ValueId operand, bool divides) {
  if (product.residual != kNoValue) return false;
  const std::optional<double> number = scalar_of(graph, operand);
  std::optional<Numbers> factors =
      number && product.bias == kNoValue ? Numbers(1, *number) : by_column(graph, operand, product);
  std::optional<Numbers> bias = factors ? constant_bias(graph, product, factors->size()) : std::nullopt;
  if (!bias) return false;
  for (size_t column = 0; column < bias->size(); ++column) {
    double& factor = (*factors)[column];
    if (divides) factor = 1 / factor;
    if (!std::isfinite(static_cast<float>(factor))) return false;
    (*bias)[column] *= factor;
  }
  if (number) {
    const auto alpha = static_cast<float>(product.attributes.get_float("alpha", 1) * factors->front());
    if (!std::isnormal(alpha)) return false;
    product.attributes.set("alpha", alpha);
  } else if (!scale_weights(graph, product, *factors)) {
    return false;
  }
  if (product.bias != kNoValue) product.bias = add_vector(graph, *bias);
  return true;
}

bool take_residual(const Rewriter& graph, Product& product, ValueId value, ValueId operand) {
  // An expanded operand would have to be written out.
  if (product.residual != kNoValue || shape_of(graph, operand) != product.shape ||
      made_by(graph, operand, "Expand") != nullptr ||
      graph.position(operand) > graph.position(value) + kMaxDelay) {
    return false;
  }
  product.residual = operand;
  return true;
}

bool take_slope(Rewriter& graph, Product& product, ValueId operand) {
  const std::optional<Numbers> slopes = by_column(graph, operand, product);
  if (!slopes) return false;
  product.slope = add_vector(graph, *slopes);
  product.attributes.set("activation", "PRelu");
  return true;
}

/// `side` is the input of the current node that the product makes.
bool fuse_operation(Rewriter& graph, size_t side) {
  const std::string_view op = graph.node().op;
  const ValueId value = graph.input(side);
  const ValueId other = graph.input(1 - side);
  std::optional<Product> product = Product::of(graph, value);
  if (!product || product->has_activation() || product->shape != shape_of(graph, graph.node().outputs[0]))
    return false;
  bool taken = false;
  if (op == "Add" || op == "Sum") {
    taken = take_bias(graph, *product, other, 1) || take_residual(graph, *product, value, other);
  } else if (op == "Mul" || (op == "Div" && side == 0)) {
    taken = take_scale(graph, *product, other, op == "Div");
  } else if (side == 0) {
    taken = (op == "Sub" && take_bias(graph, *product, other, -1)) ||
            (op == "PRelu" && take_slope(graph, *product, other));
  }
  return taken && replace_with(graph, product->add_to(graph));
}

/// A bias after a Reshape that splits the columns into heads, as an Einsum leaves it.
bool fuse_split_bias(Rewriter& graph, size_t side) {
  const Node* view = sole_producer(graph, graph.input(side));
  if (graph.node().op != "Add" || view == nullptr || !is_reshape(*view)) return false;
  const Tensor bias = graph.type(graph.input(1 - side)).constant;
  std::optional<Product> product = Product::of(graph, view->inputs[0]);
  const Shape shape = shape_of(graph, graph.input(side));
  if (!bias || !product || product->kind != Product::Kind::matrix || product->has_activation() ||
      product->shape.back() != bias.size() || bias.shape().size() > shape.size() ||
      !std::equal(bias.shape().rbegin(), bias.shape().rend(), shape.rbegin())) {
    return false;
  }
  return take_bias(graph, *product, add_vector(graph, to_doubles(bias)), 1) &&
         replace_with(graph, reshaped(graph, product->add_to(graph), shape));
}

bool fuse_activation(Rewriter& graph, const kernels::Activation& activation) {
  const Node* view = sole_producer(graph, graph.input(0));
  std::optional<Product> product =
      Product::of(graph, view != nullptr && is_reshape(*view) ? view->inputs[0] : graph.input(0));
  if (!product || product->has_activation()) return false;
  const bool is_gelu_tanh = activation.kind == kernels::Activation::Kind::gelu_tanh;
  product->attributes.set("activation", is_gelu_tanh ? "GeluTanh" : graph.node().op);
  product->attributes.set("activation_alpha", activation.alpha);
  product->attributes.set("activation_beta", activation.beta);
  const Shape shape = shape_of(graph, graph.input(0));
  return replace_with(graph, reshaped(graph, product->add_to(graph), shape));
}

}  // namespace

bool fuse_epilogue(Rewriter& graph) {
  if (const kernels::Activation activation = activation_of(graph, graph.node()))
    return fuse_activation(graph, activation);
  if (graph.node().inputs.size() != 2 || !graph.type(graph.node().outputs[0]).shape) return false;
  const size_t later = graph.position(graph.input(1)) > graph.position(graph.input(0)) ? 1 : 0;
  return fuse_operation(graph, later) || fuse_operation(graph, 1 - later) || fuse_split_bias(graph, later);
}

}  // namespace lamina::compile::fusion
