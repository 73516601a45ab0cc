#include "formats/onnx/old_opsets.h"
#include "formats/onnx/rewrite.h"

namespace lamina::formats::onnx {
namespace {

ValueId factor(const Rewrite& r, std::string_view name) { return r.real_like_data(r.take_float(name, 1)); }

void affine(const Rewrite& r) {
  r.become("Add",
           {r.emit("Mul", {r.input(0), factor(r, "alpha")}), r.real_like_data(r.take_float("beta", 0))});
}

void crop(const Rewrite& r) {
  const std::vector<int64_t> border = r.node.attributes.get_ints("border");
  const std::vector<int64_t> size = r.node.attributes.get_ints("scale");
  if (border.size() != 4 || (!size.empty() && size.size() != 2)) {
    fail<ModelError>("it needs four numbers as its border, and two or none as its scale");
  }
  const ValueId starts = r.ints({border[1], border[0]});
  const ValueId ends = size.empty() ? r.emit("Sub", {r.emit("Shape", {r.input(0)}, {{"start", int64_t{2}}}),
                                                     r.ints({border[3], border[2]})})
                                    : r.emit("Add", {starts, r.ints({size[0], size[1]})});
  r.become("Slice", {r.input(0), starts, ends, r.ints({2, 3})});
}

void dynamic_slice(const Rewrite& r) { r.node.op = "Slice"; }

void image_scaler(const Rewrite& r) {
  std::vector<float> biases = r.node.attributes.get_floats("bias");
  if (biases.empty()) biases = {0};
  const ValueId column = r.emit("Reshape", {r.graph.add_constant(float_list(biases)), r.ints({-1, 1, 1})});
  r.become("Add",
           {r.emit("Mul", {r.input(0), factor(r, "scale")}), r.emit("CastLike", {column, r.input(0)})});
}

/// alpha * function(beta * x)
void scale_around(const Rewrite& r, std::string function) {
  const ValueId inner = r.emit(std::move(function), {r.emit("Mul", {r.input(0), factor(r, "beta")})});
  r.become("Mul", {inner, factor(r, "alpha")});
}

void parametric_softplus(const Rewrite& r) { scale_around(r, "Softplus"); }
void scaled_tanh(const Rewrite& r) { scale_around(r, "Tanh"); }
void scale(const Rewrite& r) { r.become("Mul", {r.input(0), factor(r, "scale")}); }

constexpr Change kExperimental[] = {
    {"Affine", 10, affine, "alpha beta"},
    {"Crop", 10, crop, "border scale"},
    {"DynamicSlice", 10, dynamic_slice},
    {"ImageScaler", 10, image_scaler, "bias scale"},
    {"ParametricSoftplus", 10, parametric_softplus, "alpha beta"},
    {"Scale", 10, scale, "scale"},
    {"ScaledTanh", 10, scaled_tanh, "alpha beta"},
};

}  // namespace

std::span<const Change> experimental_operators() { return kExperimental; }

}  // namespace lamina::formats::onnx
