// ONNX Runtime's operators on weights that are quantised in blocks: MatMulNBits and GatherBlockQuantized.

#include "kernels/dense/strip.h"
#include "kernels/dense/weight_memory.h"
#include "kernels/quantized/block_matmul.h"
#include "ops/layout/rules.h"
#include "ops/quantized/families.h"
#include "ops/quantized/rules.h"

namespace lamina::ops::quantized {
namespace {

using kernels::BlockFormat;

int64_t size_attribute(std::string_view name, int64_t size) {
  if (size < 1 || size > INT32_MAX)
    fail<ModelError>("'{}' must be from 1 to {}, but it is {}", name, INT32_MAX, size);
  return size;
}

int bits_attribute(const Inference& node) {
  const int64_t bits = node.attributes().get_int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail<UnsupportedError>("Lamina runs weights of 2, 4 or 8 bits, but 'bits' is {}", bits);
  return static_cast<int>(bits);
}

class MatMulNBits final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    const auto size = [&](std::string_view name) { return size_attribute(name, attributes.get_int(name)); };
    format_ = {size("K"), size("N"), size("block_size"), bits_attribute(node)};
    if (format_.block % 16 != 0)
      fail<ModelError>("'block_size' must be a multiple of 16, but it is {}", format_.block);
    const DType dtype = node.dtype(0);
    node.runs_only_on(dtype, {DType::float32});
    node.runs_only_if(!node.has_input(kGroups), "the deprecated input 'g_idx'");
    node.runs_only_if(attributes.get_int("weight_prepacked", 0) == 0, "weights that are packed for a GPU");
    check_dtype(node, kFields, "B", {DType::uint8});
    check_dtype(node, kScales, "'scales'", {dtype});
    check_dtype(node, kZeros, "'zero_points'", {DType::uint8, dtype});
    check_dtype(node, kBias, "'bias'", {dtype});
    if (node.has_input(kZeros))
      format_.zeros =
          node.dtype(kZeros) == DType::uint8 ? BlockFormat::Zeros::integers : BlockFormat::Zeros::floats;

    for (const Input input : {kFields, kScales, kZeros}) {
      if (input == kZeros && !node.has_input(input)) continue;
      node.require(
          equal(sym::product(node.shape(input)), sym::product(matrix(input))),
          text("input {} must hold {} elements for each column", int{input}, matrix(input)[1].value()));
    }
    if (node.has_input(kBias))
      node.require(equal(node.shape(kBias, 1)[0], format_.columns),
                   "the bias needs one element for each column");
    Shape shape = node.shape(0);
    if (shape.empty()) fail<ModelError>("A needs at least one axis");
    node.require(equal(shape.back(), format_.depth), "the last dim of A must be 'K'");
    shape.back() = format_.columns;
    node.set_output(0, dtype, std::move(shape));
  }

  /// The kernel wants matrices with a row for each column. Files have them flat, or with an axis of blocks.
  bool lower(Builder& builder) const override {
    ValueIds inputs = builder.node().inputs;
    for (const Input input : {kFields, kScales, kZeros}) {
      if (builder.input(input) != kNoValue) inputs[input] = with_shape(builder, inputs[input], matrix(input));
    }
    if (inputs == builder.node().inputs) return false;
    builder.replace_output(0, builder.add(builder.node().op, inputs, builder.node().attributes));
    return true;
  }

  Packed choose_packing(const Packing& packing) override {
    const bool has_zeros = format_.zeros != BlockFormat::Zeros::middle;
    is_packed_ =
        packing.constants[kFields] && packing.constants[kScales] && (!has_zeros || packing.constants[kZeros]);
    return is_packed_ ? Packed{1U << kFields | 1U << kScales | 1U << kZeros, format_.bytes()} : Packed{};
  }

  void pack(const Packing& packing) override {
    if (!is_packed_) return;
    const bool has_zeros = format_.zeros != BlockFormat::Zeros::middle;
    const kernels::BlockWeights weights{view_of(packing.constants[kFields]),
                                        view_of(packing.constants[kScales]),
                                        has_zeros ? view_of(packing.constants[kZeros]) : View{}};
    packed_ = kernels::allocate_weights(format_.bytes());
    packing.parallel_for(format_.slabs(), [&](int64_t slab) {
      pack_slab(format_, weights, slab, {0, format_.columns}, packed_.get() + slab * format_.slab_bytes());
    });
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    const int last = operands.outputs[0].rank() - 1;
    for (int axis = 0; axis < last; ++axis) map.input(0)[axis] = AxisUse::same(axis);
    for (const Input input : {kFields, kScales, kZeros, kBias}) {
      if (operands.has_input(input)) map.input(input)[0] = AxisUse::same(last);
    }
  }

  Layout layout(const Operands& operands) const override {
    constexpr int kAny = Layout::kAny;
    return {.unit_inputs = {kAny, kAny, kAny, kAny, kAny, 0}, .unit_output = operands.outputs[0].rank() - 1};
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const kernels::BlockCost cost = block_matmul_cost(format_, is_packed_, operands.outputs[0].shape, box);
    Work work{2 * static_cast<double>(volume(box)) * static_cast<double>(format_.depth), cost.cycles,
              cost.scratch_bytes};
    // Threads that share the rows would each expand all the weights.
    const auto last = static_cast<int>(box.size()) - 1;
    work.splits.push_back({last, BlockFormat::kColumns});
    for (int axis = 0; axis < last; ++axis)
      work.splits.push_back({axis, axis + 1 == last ? kernels::kTileRows : 1});
    return work;
  }

  void run(const Call& call) const override {
    const auto input = [&](size_t index) { return call.has_input(index) ? call.inputs[index] : View{}; };
    kernels::block_matmul({format_,
                           call.inputs[0],
                           call.outputs[0],
                           packed_.get(),
                           {input(kFields), input(kScales), input(kZeros)},
                           input(kBias).data<float>()},
                          call.box, call.scratch);
  }

 private:
  enum Input : std::uint8_t { kFields = 1, kScales, kZeros, kGroups, kBias };

  Shape matrix(Input input) const {
    const int64_t blocks = format_.blocks();
    if (input == kFields) return {format_.columns, blocks * format_.block_words() * 4};
    const bool has_fields = input == kZeros && format_.zeros == BlockFormat::Zeros::integers;
    return {format_.columns, has_fields ? ceil_div(blocks * format_.bits, 8) : blocks};
  }

  BlockFormat format_;
  bool is_packed_ = false;
  std::shared_ptr<std::byte> packed_;
};

/// It gathers first, so that only the chosen slices are unpacked and dequantised.
class GatherBlockQuantized final : public Operator {
 public:
  void infer(Inference& node) override {
    node.output(0).dtype = node.dtype(kScales);
    const Attributes& attributes = node.attributes();
    if (!is_narrow(node.dtype(0))) check_dtype(node, 0, "'data'", {DType::uint8, DType::uint4, DType::int4});
    check_dtype(node, kIndices, "'indices'", {DType::int32, DType::int64});
    check_dtype(node, kScales, "'scales'", {DType::float32, DType::float16, DType::bfloat16});
    check_dtype(node, kZeros, "'zero_points'", {node.dtype(0)});
    const int rank = node.rank(0);
    gather_axis_ = Inference::axis(attributes.get_int("gather_axis", 0), rank);
    block_axis_ = Inference::axis(attributes.get_int("quantize_axis", 1), rank);
    block_ = size_attribute("block_size", attributes.get_int("block_size", 128));
    bits_ = node.dtype(0) == DType::uint8 ? bits_attribute(node) : 8;
    if (bits_ < 8 && (gather_axis_ == rank - 1 || block_axis_ != rank - 1))
      fail<ModelError>("packed bytes must be quantised along the last axis, and gathered along another");

    Shape data = node.shape(0);
    data.back() = data.back() * (8 / bits_);
    length_ = data[gather_axis_];
    Shape blocks = data;
    blocks[block_axis_] = sym::ceil_div(data[block_axis_], block_);
    for (const size_t input : {kScales, kZeros}) {
      if (!node.has_input(input)) continue;
      if (input == kZeros) blocks.back() = sym::ceil_div(blocks.back() * bits_, 8);
      const Shape shape = node.shape(input, rank);
      for (int axis = 0; axis < rank; ++axis)
        node.require(equal(shape[axis], blocks[axis]), "each block needs one scale and one zero point");
    }
    const Shape& indices = node.shape(kIndices);
    data.insert(data.erase(data.begin() + gather_axis_), indices.begin(), indices.end());
    node.set_output(0, node.dtype(kScales), std::move(data));
  }

  bool lower(Builder& builder) const override {
    const ValueId indices = builder.input(kIndices);
    const bool picks_blocks = gather_axis_ == block_axis_;
    const ValueId block_indices = picks_blocks ? blocks_of(builder, indices) : indices;
    const auto gathered = [&](size_t input, ValueId at) {
      return builder.add("Gather", {builder.input(input), at}, {{"axis", int64_t{gather_axis_}}});
    };
    const ValueId data = unpacked(builder, gathered(0, indices));
    const ValueId scales = gathered(kScales, block_indices);
    const Shape blocks = *builder.type(scales).shape;
    ValueId zeros = kNoValue;
    if (builder.input(kZeros) != kNoValue) {
      zeros = unpacked(builder, gathered(kZeros, block_indices));
      if (bits_ < 8)
        zeros = layout::narrow(builder, zeros, static_cast<int>(blocks.size()) - 1, 0, blocks.back());
    } else if (builder.type(data).dtype == DType::uint8) {
      zeros = builder.constant(scalar(DType::uint8, 1 << (bits_ - 1)));
    }
    const int64_t shift = block_axis_ > gather_axis_ ? std::ssize(*builder.type(indices).shape) - 1 : 0;
    builder.replace_output(
        0, builder.add(picks_blocks ? "lamina.Dequantize" : "DequantizeLinear", {data, scales, zeros},
                       {{"axis", block_axis_ + shift}, {"block_size", block_}}));
    return true;
  }

 private:
  enum Input : std::uint8_t { kIndices = 1, kScales, kZeros };

  ValueId blocks_of(Builder& builder, ValueId indices) const {
    const ValueId length = builder.reshape(builder.ints(Shape{length_}), {});
    const ValueId positions = builder.add("Mod", {with_dtype(builder, indices, DType::int64), length});
    return builder.add("Div",
                       {positions, builder.constant(scalar(DType::int64, static_cast<double>(block_)))});
  }

  /// A byte for each field of the last axis.
  ValueId unpacked(Builder& builder, ValueId bytes) const {
    if (bits_ == 8) return bytes;
    Dims shifts;
    for (int shift = 0; shift < 8; shift += bits_) shifts.push_back(shift);
    Shape shape = *builder.type(bytes).shape;
    shape.push_back(1);
    const ValueId shifted =
        builder.add("BitShift",
                    {builder.reshape(bytes, shape),
                     builder.constant(tensor_of_ints(DType::uint8, Dims(1, 8 / bits_), shifts))},
                    {{"direction", "RIGHT"}});
    shape.pop_back();
    shape.back() = shape.back() * (8 / bits_);
    const ValueId mask = builder.constant(scalar(DType::uint8, (1 << bits_) - 1));
    return builder.reshape(builder.add("BitwiseAnd", {shifted, mask}), shape);
  }

  int gather_axis_ = 0;
  int block_axis_ = 0;
  int64_t block_ = 0;
  int bits_ = 8;  ///< Of a field in a byte of the data.
  Expr length_;   ///< Of the gathered axis.
};

}  // namespace

void register_block_weights(Registry& registry) {
  registry.add<MatMulNBits>("com.microsoft.MatMulNBits", {3, 6});
  registry.add<GatherBlockQuantized>("com.microsoft.GatherBlockQuantized", {3, 4});
}

}  // namespace lamina::ops::quantized
