#include "kernels/dense/matmul.h"

#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

int64_t depth_stride_of_b(const View& b) { return b.strides[std::max(b.rank() - 2, 0)]; }

/// How far A and B move along each axis of the result.
struct Steps {
  explicit Steps(const MatMul& operands) : a(operands.c.shape.size(), 0), b(a) {
    const bool has_rows = operands.a.rank() > 1;
    const bool has_columns = operands.b.rank() > 1;
    const int batch_rank = operands.c.rank() - int{has_rows} - int{has_columns};
    const auto broadcast = [&](const View& view, Dims& steps) {
      for (int axis = 0; axis < view.rank() - 2; ++axis) {
        if (view.shape[axis] != 1) steps[batch_rank - (view.rank() - 2) + axis] = view.strides[axis];
      }
    };
    broadcast(operands.a, a);
    if (has_rows) a[batch_rank] = operands.a.strides[operands.a.rank() - 2];
    if (operands.packed != nullptr) return;
    broadcast(operands.b, b);
    if (has_columns) b.back() = operands.b.strides.back();
  }

  Dims a;
  Dims b;
};

/// Appends an axis of rows, or lengthens the last one if the new one continues it.
void add_rows(Product& product, const RowAxis& axis) {
  RowAxis& last = product.axes.back();
  const bool continues = last.a_step == axis.a_step * axis.count && last.c_step == axis.c_step * axis.count &&
                         last.residual_step == axis.residual_step * axis.count;
  if (last.count == 1 || continues) {
    last = {last.count * axis.count, axis.a_step, axis.c_step, axis.residual_step};
  } else {
    product.axes.push_back(axis);
  }
}

template <class T>
void multiply_elements(const MatMul& operands, BoxSpan box) {
  const Steps steps(operands);
  const int64_t depth = operands.a.shape.back();
  const int64_t a_step = operands.a.strides.back();
  const int64_t b_step = depth_stride_of_b(operands.b);
  const Rows<3> elements(box, {operands.c.strides, steps.a, steps.b});
  const auto dot = [&](const Rows<3>::Offsets& at) {
    T sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += operands.a.data<T>()[at[1] + k * a_step] * operands.b.data<T>()[at[2] + k * b_step];
    }
    operands.c.data<T>()[at[0]] = sum;
  };
  elements.for_each(dot, 0);
}

}  // namespace

Weights matmul_weights(const View& b) {
  Weights weights{.data = b.origin,
                  .columns = b.rank() > 1 ? b.shape.back() : 1,
                  .channels = b.shape[std::max(b.rank() - 2, 0)]};
  if (b.strides.empty()) return weights;
  weights.column_stride = b.rank() > 1 ? b.strides.back() : 0;
  weights.channel_stride = depth_stride_of_b(b);
  return weights;
}

void matmul(const MatMul& operands, BoxSpan box, std::byte* scratch) {
  const Steps steps(operands);
  const bool has_columns = operands.b.rank() > 1;
  const size_t outer_rank = box.size() - size_t{has_columns};
  const Dims no_steps(box.size(), 0);
  const DimSpan residual_steps = operands.residual ? operands.residual.strides : DimSpan(no_steps);
  Product product{.axes = {{1, 0, 0, 0}},
                  .columns = has_columns ? box.back() : Interval{0, 1},
                  .channel_stride = operands.a.strides.back(),
                  .weights = matmul_weights(operands.b),
                  .packed = operands.packed,
                  .epilogue = operands.epilogue};

  // All rows that share a matrix of B go into one product, whatever batch they are from.
  Box matrices(box.first(outer_rank));
  for (size_t axis = 0; axis < outer_rank; ++axis) {
    if (steps.b[axis] != 0 || box[axis].size() == 1) continue;
    add_rows(product, {box[axis].size(), steps.a[axis], operands.c.strides[axis], residual_steps[axis]});
    matrices[axis].end = matrices[axis].begin + 1;
  }
  const auto multiply_matrix = [&](const Rows<4>::Offsets& at) {
    product.c = operands.c.data<float>() + at[0];
    product.a = operands.a.data<float>() + at[1];
    product.weights.data = operands.b.origin + at[2] * int64_t{sizeof(float)};
    product.residual = operands.residual.data<float>() + at[3];
    multiply(product, scratch);
  };
  Rows<4>(matrices, {operands.c.strides, steps.a, steps.b, residual_steps}).for_each(multiply_matrix, 0);
}

void plain_matmul(const MatMul& operands, BoxSpan box) {
  if (operands.c.dtype == DType::float64) return multiply_elements<double>(operands, box);
  if (size_of(operands.c.dtype) == 4) return multiply_elements<uint32_t>(operands, box);
  multiply_elements<uint64_t>(operands, box);
}

}  // namespace lamina::kernels
