#include <cmath>

#include "kernels/math/convert.h"
#include "kernels/rows.h"
#include "ops/math/checks.h"
#include "ops/math/families.h"

namespace lamina::ops {
namespace {

/// By Gaussian elimination with partial pivoting, which overwrites the row-major matrix.
double determinant(double* matrix, int64_t size) {
  double product = 1;
  for (int64_t k = 0; k < size; ++k) {
    double* top = matrix + k * size;
    double* pivot = top;
    for (int64_t i = k + 1; i < size; ++i) {
      double* row = matrix + i * size;
      if (std::abs(row[k]) > std::abs(pivot[k]) || std::isnan(row[k])) pivot = row;
    }
    product *= pivot == top ? pivot[k] : -pivot[k];
    if (pivot[k] == 0) continue;
    if (pivot != top) std::swap_ranges(top + k, top + size, pivot + k);
    for (int64_t i = k + 1; i < size; ++i) {
      double* row = matrix + i * size;
      const double factor = row[k] / top[k];
      for (int64_t j = k + 1; j < size; ++j) row[j] -= factor * top[j];
    }
  }
  return product;
}

class Det final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const DType dtype = check_domain(node.dtype(0), Domain::floats);
    const Shape& shape = node.shape(0);
    if (shape.size() < 2) fail<ModelError>("the input needs at least 2 axes, but is {}", shape_text(shape));
    node.require(equal(shape.back(), shape[shape.size() - 2]), "the matrices must be square");
    node.set_output(0, dtype, Shape(shape.begin(), shape.end() - 2));
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (int axis = 0; axis < operands.outputs[0].rank(); ++axis) map.input(0)[axis] = AxisUse::same(axis);
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const int64_t size = operands.inputs[0].shape.back();
    const auto matrices = static_cast<double>(volume(box));
    const double flops = matrices * std::pow(static_cast<double>(size), 3) * 2 / 3;
    return {.flops = flops,
            .cycles = flops / 2 + 100 * matrices,
            .scratch_bytes = checked_mul(checked_mul(size, size), sizeof(double))};
  }

  void run(const Call& call) const override {
    const View& input = call.inputs[0];
    const View& output = call.outputs[0];
    const int64_t size = input.shape.back();
    const int64_t bytes = size_of(input.dtype);
    const kernels::Converter read = kernels::converter(input.dtype, DType::float64);
    const kernels::Converter write = kernels::converter(DType::float64, output.dtype);
    auto* matrix = reinterpret_cast<double*>(call.scratch);
    const auto compute = [&](const kernels::Rows<2>::Offsets& at) {
      for (int64_t row = 0; row < size; ++row) {
        const int64_t start = at[1] + row * input.strides[output.rank()];
        read(input.origin + start * bytes, input.strides.back(), matrix + row * size, 1, size);
      }
      const double result = determinant(matrix, size);
      write(&result, 1, output.origin + at[0] * bytes, 1, 1);
    };
    kernels::Rows<2>(call.box, {output.strides, input.strides}).for_each(compute, 0);
  }
};

}  // namespace

void register_determinant(Registry& registry) { registry.add<Det>("Det", {1, 1}); }

}  // namespace lamina::ops
