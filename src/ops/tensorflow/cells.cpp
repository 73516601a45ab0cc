// The fused recurrent cells. ONNX's LSTM cannot stand for them: it neither clips the cell state nor gives it
// for each step.

#include "kernels/activation.h"
#include "kernels/layout/blend.h"
#include "ops/inference.h"
#include "ops/tensorflow/families.h"
#include "ops/tensorflow/images.h"

namespace lamina::ops::tensorflow {
namespace {

/// The outputs of an LSTM block, in TensorFlow's order.
enum Result : std::uint8_t { kInput, kCell, kForget, kOutput, kCandidate, kSquashed, kHidden, kResultCount };

/// Runs an LSTM from the inputs' share of its gates, [time, batch, 4 * units], and gives
/// [time, batch, kResultCount * units]. Without recurrent weights the gates are complete already.
class LstmSteps final : public KernelOperator {
 public:
  enum Operand : std::uint8_t { kGates, kFirstCell, kFirstHidden, kWeights, kPeepholes };

  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    forget_bias_ = attributes.get_float("forget_bias", 0);
    clip_ = attributes.get_float("cell_clip", 0);
    forget_first_ = attributes.get_flag("forget_first");
    const DType dtype = node.common_dtype(0, node.input_count());
    node.runs_only_on(dtype, {DType::float32});
    const Shape gates = node.shape(kGates, 3);
    const Expr units = node.shape(kFirstCell, 2)[1];
    const Shape expected[] = {{gates[0], gates[1], 4 * units},
                              {gates[1], units},
                              {gates[1], units},
                              {units, 4 * units},
                              {3 * units}};
    for (size_t index = 0; index < node.input_count(); ++index) {
      if (!node.has_input(index)) continue;
      const Shape shape = node.shape(index, static_cast<int>(expected[index].size()));
      for (size_t axis = 0; axis < shape.size(); ++axis)
        node.require(equal(shape[axis], expected[index][axis]),
                     "the states and the weights must fit each other");
    }
    node.set_output(0, dtype, {gates[0], gates[1], units * int64_t{kResultCount}});
  }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override {
    map.keep_whole(0);
    map.keep_whole(2);
    map.input(kGates)[1] = map.input(kFirstCell)[0] = map.input(kFirstHidden)[0] = AxisUse::same(1);
  }

  Layout layout(const Operands& /*operands*/) const override {
    return {.unit_inputs = {2, 1, 1, 1, 0}, .unit_output = 2};
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const int64_t units = operands.inputs[kFirstCell].shape[1];
    const auto states = static_cast<double>(box[0].size() * box[1].size() * units);
    const double flops = operands.has_input(kWeights) ? 8 * states * static_cast<double>(units) : 0;
    return {flops, flops / 8 + 20 * states, 4 * units * int64_t{sizeof(float)}, {{1}}};
  }

  void run(const Call& call) const override {
    const int64_t units = call.inputs[kFirstCell].shape[1];
    const auto row = [](const View& view, int64_t index) {
      return view.data<float>() + index * view.strides[0];
    };
    const View& given = call.inputs[kGates];
    const View& results = call.outputs[0];
    const float* peepholes = call.has_input(kPeepholes) ? call.inputs[kPeepholes].data<float>() : nullptr;
    auto* gates = reinterpret_cast<float*>(call.scratch);
    for (int64_t sample = call.box[1].begin; sample < call.box[1].end; ++sample) {
      const float* cell = row(call.inputs[kFirstCell], sample);
      const float* hidden = row(call.inputs[kFirstHidden], sample);
      for (int64_t time = 0; time < given.shape[0]; ++time) {
        std::copy_n(row(given, time) + sample * given.strides[1], 4 * units, gates);
        float* to = row(results, time) + sample * results.strides[1];
        if (call.has_input(kWeights)) add_product(hidden, call.inputs[kWeights], gates, to);
        step(gates, cell, peepholes, units, to);
        cell = to + kCell * units;
        hidden = to + kHidden * units;
      }
    }
  }

 private:
  /// Takes a few rows at a time, so that the weights are read in order. `spare` is as long as `gates`.
  static void add_product(const float* hidden, const View& weights, float* gates, float* spare) {
    constexpr int64_t kRows = 16;
    int64_t offsets[kRows];
    for (int64_t k = 0; k < kRows; ++k) offsets[k] = k * weights.strides[0];
    const int64_t columns = weights.shape[1];
    for (int64_t first = 0; first < weights.shape[0]; first += kRows) {
      const kernels::Terms terms{offsets, hidden + first, std::min(kRows, weights.shape[0] - first)};
      kernels::blend(weights.data<float>() + first * weights.strides[0], terms, {columns}, spare, 0);
      for (int64_t i = 0; i < columns; ++i) gates[i] += spare[i];
    }
  }

  void step(float* gates, const float* before, const float* peepholes, int64_t units, float* to) const {
    constexpr kernels::Activation kSigmoid{kernels::Activation::Kind::sigmoid};
    constexpr kernels::Activation kTanh{kernels::Activation::Kind::tanh};
    const auto result = [&](Result which) { return to + which * units; };
    const auto open = [&](float* gate, int64_t peephole, const float* state, Result which) {
      for (int64_t i = 0; peepholes != nullptr && i < units; ++i)
        gate[i] += state[i] * peepholes[peephole * units + i];
      activate(kSigmoid, gate, result(which), units);
    };
    float* forget = gates + (forget_first_ ? 1 : 2) * units;
    for (int64_t i = 0; i < units; ++i) forget[i] += forget_bias_;
    open(gates, 0, before, kInput);
    open(forget, 1, before, kForget);
    activate(kTanh, gates + (forget_first_ ? 2 : 1) * units, result(kCandidate), units);
    for (int64_t i = 0; i < units; ++i) {
      const float cell = result(kCandidate)[i] * result(kInput)[i] + before[i] * result(kForget)[i];
      result(kCell)[i] = clip_ > 0 ? std::clamp(cell, -clip_, clip_) : cell;
    }
    open(gates + 3 * units, 2, result(kCell), kOutput);
    activate(kTanh, result(kCell), result(kSquashed), units);
    for (int64_t i = 0; i < units; ++i) result(kHidden)[i] = result(kSquashed)[i] * result(kOutput)[i];
  }

  float forget_bias_ = 0;
  float clip_ = 0;
  bool forget_first_ = false;  ///< The forget gate comes before the candidate.
};

ValueId side_by_side(Expander& x, const ValueIds& parts) {
  return x("Concat", parts, {{"axis", int64_t{-1}}});
}

ValueId affine(Expander& x, ValueId input, ValueId weights, ValueId bias) {
  const ValueId product = x("MatMul", {input, x.with_rank(weights, 2, "w")});
  return x("Add", {product, with_shape(x, bias, {x.shape(product).back()}, "b")});
}

/// The node's inputs from `first` on are cs_prev, h_prev, w, wci, wcf and wco.
ValueId add_steps(Expander& x, size_t first, ValueId gates, ValueId weights, bool is_v2) {
  const Attributes& attributes = x.attributes();
  const ValueId cell = x.with_rank(x.input(first), 2, "cs_prev");
  ValueIds inputs{gates, cell, x.input(first + 1), weights};
  if (attributes.get_flag("use_peephole")) {
    const auto peephole = [&](size_t index) {
      return with_shape(x, x.input(first + index), {x.shape(cell)[1]}, "a peephole");
    };
    inputs.push_back(side_by_side(x, {peephole(3), peephole(4), peephole(5)}));
  }
  return x("lamina.LstmSteps", inputs,
           {{"forget_bias", is_v2 ? 0 : attributes.get_float("forget_bias", 1)},
            {"cell_clip", attributes.get_float("cell_clip", is_v2 ? 0 : 3)},
            {"forget_first", int64_t{is_v2}}});
}

void set_results(Expander& x, ValueId results) {
  const Expr units = floor_div(x.shape(results).back(), int64_t{kResultCount});
  for (int index = 0; index < kResultCount; ++index)
    x.set_output(index, x.narrow(results, x.rank(results) - 1, units * index, units));
}

void lstm_cell(Expander& x) {
  const ValueId both =
      side_by_side(x, {x.with_rank(x.input(0), 2, "x"), x.with_rank(x.input(2), 2, "h_prev")});
  const ValueId gates = x("Unsqueeze", {affine(x, both, x.input(3), x.input(7)), x.list({0})});
  set_results(x, x("Squeeze", {add_steps(x, 1, gates, kNoValue, false), x.list({0})}));
}

/// Steps from `seq_len_max` on give zeros.
template <bool kIsV2>
void lstm_block(Expander& x) {
  const Expr steps = x.ints(x.with_rank(x.input(0), 0, "seq_len_max"))[0];
  const ValueId sequence = x.with_rank(x.input(1), 3, "x");
  const Shape shape = x.shape(sequence);
  x.require(logical_and(less_equal(0, steps), less_equal(steps, shape[0])),
            "'seq_len_max' must be from 0 to the sequence's length");
  const Expr units = x.shape(x.with_rank(x.input(2), 2, "cs_prev"))[1];
  const ValueId weights = with_shape(x, x.input(4), {shape[2] + units, 4 * units}, "w");
  const ValueId gates =
      affine(x, x.narrow(sequence, 0, 0, steps), x.narrow(weights, 0, 0, shape[2]), x.input(8));
  const ValueId results = add_steps(x, 2, gates, x.narrow(weights, 0, shape[2], units), kIsV2);
  set_results(x, x("Pad", {results, x.list({0, 0, 0, shape[0] - steps, 0, 0})}));
}

void gru_cell(Expander& x) {
  const ValueId input = x.with_rank(x.input(0), 2, "x");
  const ValueId before = x.with_rank(x.input(1), 2, "h_prev");
  const Expr units = x.shape(before)[1];
  const auto layer = [&](ValueId state, size_t index, Expr outputs, std::string_view name) {
    const ValueId weights = with_shape(x, x.input(index), {x.shape(input)[1] + units, outputs}, name);
    return affine(x, side_by_side(x, {input, state}), weights, x.input(index + 2));
  };
  const ValueId gates = x("Sigmoid", {layer(before, 2, 2 * units, "w_ru")});
  const ValueId reset = x.narrow(gates, 1, 0, units);
  const ValueId update = x.narrow(gates, 1, units, units);
  const ValueId candidate = x("Tanh", {layer(x("Mul", {before, reset}), 3, units, "w_c")});
  x.set_output(0, reset);
  x.set_output(1, update);
  x.set_output(2, candidate);
  x.set_output(3, x("Add", {x("Mul", {update, x("Sub", {before, candidate})}), candidate}));
}

}  // namespace

void register_cells(Registry& registry) {
  registry.add<LstmSteps>("lamina.LstmSteps", {3, 5});
  registry.add<Expansion>("tf.LSTMBlockCell", {8, 8, kResultCount}, lstm_cell);
  registry.add<Expansion>("tf.BlockLSTM", {9, 9, kResultCount}, lstm_block<false>);
  registry.add<Expansion>("tf.BlockLSTMV2", {9, 9, kResultCount}, lstm_block<true>);
  registry.add<Expansion>("tf.GRUBlockCell", {6, 6, 4}, gru_cell);
}

}  // namespace lamina::ops::tensorflow
