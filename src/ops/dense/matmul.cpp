// MatMul, with or without an epilogue, and Gemm.

#include "kernels/dense/matmul.h"

#include "kernels/dense/strip.h"
#include "ops/builder.h"
#include "ops/dense/epilogue.h"
#include "ops/dense/families.h"
#include "ops/inference.h"

namespace lamina::ops {
namespace {

DType product_dtype(Inference& node) {
  const DType dtype = node.common_dtype(0, node.input_count());
  node.runs_only_on(
      dtype, {DType::float32, DType::float64, DType::int32, DType::int64, DType::uint32, DType::uint64});
  return dtype;
}

class MatMul final : public KernelOperator {
 public:
  explicit MatMul(bool fused) : epilogue_(fused) {}

  void infer(Inference& node) override {
    const DType dtype = product_dtype(node);
    const Shape& a = node.shape(0);
    const Shape& b = node.shape(1);
    if (a.empty() || b.empty()) {
      fail<ModelError>("the factors need at least one axis, but their shapes are {} and {}", shape_text(a),
                       shape_text(b));
    }
    has_rows_ = a.size() > 1;
    has_columns_ = b.size() > 1;
    node.require(equal(a.back(), b[has_columns_ ? b.size() - 2 : 0]), "the inner dims must agree");
    const auto batch = [](const Shape& shape) {
      return Shape(shape.begin(), shape.end() - std::min<int64_t>(2, std::ssize(shape)));
    };
    Shape shape = node.broadcast(batch(a), batch(b));
    batch_rank_ = static_cast<int>(shape.size());
    if (has_rows_) shape.push_back(a[a.size() - 2]);
    if (has_columns_) shape.push_back(b.back());
    epilogue_.infer(node, shape, has_columns_ ? column_axis() : Layout::kAny);
    node.set_output(0, dtype, std::move(shape));
  }

  Packed choose_packing(const Packing& packing) override {
    const Tensor& b = packing.constants[1];
    if (!b || b.dtype() != DType::float32 || b.size() == 0) return {};
    const kernels::Weights weights = kernels::matmul_weights({.shape = b.shape()});
    if (b.size() != weights.columns * weights.channels) return {};
    packed_shape_ = Dims(b.shape().begin(), b.shape().end());
    return {.inputs = 1U << 1, .bytes = kernels::PackedWeights::bytes(weights)};
  }

  void pack(const Packing& packing) override {
    if (!is_packed()) return;
    packed_ = {kernels::matmul_weights(view_of(packing.constants[1])), packing.parallel_for};
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (size_t input = 0; input < (is_packed() ? 1 : 2); ++input) {
      const DimSpan shape = operands.inputs[input].shape;
      const int batch_rank = static_cast<int>(shape.size()) - 2;
      for (int axis = 0; axis < batch_rank; ++axis) {
        if (shape[axis] != 1) map.input(input)[axis] = AxisUse::same(axis + batch_rank_ - batch_rank);
      }
      if (batch_rank >= 0) {
        map.input(input)[batch_rank + input] = AxisUse::same(input == 0 ? batch_rank_ : column_axis());
      }
    }
    epilogue_.map_axes(operands, map);
  }

  Layout layout(const Operands& operands) const override {
    return operands.outputs[0].dtype == DType::float32 ? epilogue_.layout() : Layout{};
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const int64_t depth = operands.inputs[0].shape.back();
    Work work{.flops = 2 * static_cast<double>(volume(box)) * static_cast<double>(depth)};
    if (operands.outputs[0].dtype != DType::float32) {
      work.cycles = work.flops + static_cast<double>(volume(box));
      return work;
    }

    kernels::ProductSize size{.rows = has_rows_ ? box[batch_rank_].size() : 1,
                              .columns = has_columns_ ? box.back().size() : 1,
                              .channels = depth,
                              .packed = is_packed()};
    const DimSpan b = b_view(operands).shape;
    int64_t matrices = 1;
    SmallVector<Work::Split, 4> row_splits;
    for (int axis = 0; axis < batch_rank_; ++axis) {
      const int b_axis = axis - batch_rank_ + static_cast<int>(b.size()) - 2;
      const bool shares_b = b_axis < 0 || b[b_axis] == 1;
      (shares_b ? size.rows : matrices) *= box[axis].size();
      if (box[axis].size() > 1) (shares_b ? row_splits : work.splits).push_back({axis});
    }
    if (has_rows_) row_splits.push_back({batch_rank_, kernels::kTileRows});
    work.cycles = static_cast<double>(matrices) * kernels::estimate_cycles(size);

    // Separate matrices share nothing, so they come first. After that, cut the larger factor: every thread
    // reads all of the other.
    const bool columns_first = size.columns > size.rows;
    if (has_columns_ && columns_first) work.splits.push_back({column_axis(), kernels::kPanel});
    work.splits.insert(work.splits.end(), row_splits.begin(), row_splits.end());
    if (has_columns_ && !columns_first) work.splits.push_back({column_axis(), kernels::kPanel});

    size.rows *= matrices;  // Zero strides of B can make them all one product.
    work.scratch_bytes = kernels::scratch_bytes(size);
    epilogue_.add_work(operands, box, work);
    return work;
  }

  void run(const Call& call) const override {
    const kernels::MatMul operands{
        call.inputs[0],          b_view(call), call.outputs[0], packed_.data(), EpilogueRule::residual(call),
        epilogue_.epilogue(call)};
    if (operands.c.dtype != DType::float32) return kernels::plain_matmul(operands, call.box);
    kernels::matmul(operands, call.box, call.scratch);
  }

 private:
  bool is_packed() const { return !packed_shape_.empty(); }
  int column_axis() const { return batch_rank_ + int{has_rows_}; }
  View b_view(const Operands& operands) const {
    return is_packed() ? View{.shape = packed_shape_} : operands.inputs[1];
  }

  EpilogueRule epilogue_;
  int batch_rank_ = 0;
  bool has_rows_ = false;
  bool has_columns_ = false;
  Dims packed_shape_;
  kernels::PackedWeights packed_;
};

class Gemm final : public Operator {
 public:
  void infer(Inference& node) override {
    dtype_ = product_dtype(node);
    alpha_ = node.attributes().get_float("alpha", 1);
    beta_ = node.attributes().get_float("beta", 1);
    const auto is_whole = [](float x) {
      return x >= 0 && x < 1e9F && x == static_cast<float>(static_cast<int>(x));
    };
    const bool is_signed = dtype_ == DType::int32 || dtype_ == DType::int64;
    const auto suits = [&](float x) {
      return is_float(dtype_) || is_whole(x) || (is_signed && is_whole(-x));
    };
    node.runs_only_if(suits(alpha_) && suits(beta_),
                      "an integer Gemm whose alpha or beta is no such integer");
    transposes_ = {node.attributes().get_flag("transA"), node.attributes().get_flag("transB")};
    const Shape a = node.shape(0, 2);
    const Shape b = node.shape(1, 2);
    node.require(equal(a[transposes_[0] ? 0 : 1], b[transposes_[1] ? 1 : 0]), "the inner dims must agree");
    shape_ = {a[transposes_[0] ? 1 : 0], b[transposes_[1] ? 0 : 1]};
    node.set_output(0, dtype_, shape_);
    if (!node.has_input(2)) return;

    const Shape& c = node.shape(2);
    if (c.size() > 2) fail<ModelError>("C may have at most 2 axes, but its shape is {}", shape_text(c));
    for (size_t axis = 0; axis < c.size(); ++axis) {
      node.require(logical_or(equal(c[axis], 1), equal(c[axis], shape_[axis + 2 - c.size()])),
                   "C must broadcast to the shape of the product");
    }
    c_is_one_row_ = c.size() < 2 || c[0] == 1;
  }

  bool lower(Builder& builder) const override {
    const auto factor = [&](size_t index) {
      if (!transposes_[index]) return builder.input(index);
      return builder.add("Transpose", {builder.input(index)}, {{"perm", std::vector<int64_t>{1, 0}}});
    };
    const auto scaled = [&](ValueId value, float scale) {
      return scale == 1 ? value : builder.add("Mul", {value, builder.constant(scalar(dtype_, scale))});
    };
    ValueIds inputs{factor(0), factor(1)};
    const ValueId c = builder.input(2) == kNoValue || beta_ == 0 ? kNoValue : scaled(builder.input(2), beta_);
    if (dtype_ != DType::float32) {
      const ValueId product = scaled(builder.add("MatMul", inputs), alpha_);
      builder.replace_output(0, c == kNoValue ? product : builder.add("Add", {product, c}));
      return true;
    }
    if (c != kNoValue && c_is_one_row_) {
      const Shape shape = *builder.type(c).shape;
      const Shape row{shape.empty() ? 1 : shape.back()};
      const ValueId bias = shape.size() == 1 ? c : builder.reshape(c, row);
      inputs.push_back(expanded(builder, bias, {shape_[1]}));
    } else if (c != kNoValue) {
      inputs.insert(inputs.end(), {kNoValue, expanded(builder, c, shape_)});
    }
    builder.replace_output(0, builder.add("lamina.FusedMatMul", inputs, {{"alpha", alpha_}}));
    return true;
  }

 private:
  static ValueId expanded(Builder& builder, ValueId value, const Shape& shape) {
    return builder.type(value).shape == shape ? value : builder.add("Expand", {value, builder.ints(shape)});
  }

  DType dtype_ = DType::undefined;
  float alpha_ = 1;
  float beta_ = 1;
  std::array<bool, 2> transposes_{};
  Shape shape_;
  bool c_is_one_row_ = false;
};

}  // namespace

void register_matrix_products(Registry& registry) {
  registry.add<MatMul>("MatMul", {2, 2}, false);
  registry.add<MatMul>("lamina.FusedMatMul", {2, 5}, true);
  registry.add<Gemm>("Gemm", {2, 3});
}

}  // namespace lamina::ops
