// RNN, GRU and LSTM. Each becomes a recurrence whose first output is never empty while another has elements.

#include "kernels/dense/recurrence.h"
#include "ops/builder.h"
#include "ops/dense/families.h"
#include "ops/inference.h"

namespace lamina::ops {
namespace {

using kernels::Cell;
using Form = kernels::Recurrence::Form;

/// The inputs of the standard operators. The recurrence takes the same.
enum Input : std::uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

std::string recurrence_name(Cell cell) {
  return text("lamina.{}Recurrence", cell == Cell::lstm ? "LSTM" : cell == Cell::gru ? "GRU" : "RNN");
}

std::vector<kernels::Activation> read_activations(const Attributes& attributes, Cell cell,
                                                  int64_t directions) {
  const auto count = static_cast<size_t>(activation_count(cell) * directions);
  std::vector<std::string> names = attributes.get_strings("activations");
  if (names.empty()) {
    for (size_t index = 0; index < count; ++index) {
      names.emplace_back(cell != Cell::rnn && index % activation_count(cell) == 0 ? "Sigmoid" : "Tanh");
    }
  }
  // The standard's own default for RNN lists two, whatever the direction.
  if (cell == Cell::rnn && names.size() == 2) names.resize(count);
  if (names.size() != count) {
    fail<ModelError>("'activations' must name {} functions, but it is [{}]", count, join(names));
  }

  // Each function takes the next alpha and the next beta only if it has such a parameter.
  const std::vector<float> lists[] = {attributes.get_floats("activation_alpha"),
                                      attributes.get_floats("activation_beta")};
  size_t taken[] = {0, 0};
  std::vector<kernels::Activation> activations;
  for (const std::string& name : names) {
    const int parameters = kernels::parameter_count(kernels::activation_named(name).kind);
    const auto next = [&](int list) {
      return list < parameters && taken[list] < lists[list].size() ? std::optional(lists[list][taken[list]++])
                                                                   : std::nullopt;
    };
    activations.push_back(kernels::activation_named(name, next(0), next(1)));
  }
  return activations;
}

Form read_form(const Attributes& attributes, Cell cell) {
  const std::string direction = attributes.get_string("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional") {
    fail<ModelError>("'direction' is '{}', but must be forward, reverse or bidirectional", direction);
  }
  const int64_t layout = attributes.get_int("layout", 0);
  if (layout != 0 && layout != 1) fail<ModelError>("'layout' is {}, but must be 0 or 1", layout);
  Form form{.cell = cell,
            .directions = direction == "bidirectional" ? 2 : 1,
            .reverse = direction == "reverse",
            .batch_first = layout == 1,
            .input_forget = attributes.get_flag("input_forget"),
            .linear_before_reset = attributes.get_flag("linear_before_reset")};
  form.activations = read_activations(attributes, cell, form.directions);
  form.clip = attributes.get_float("clip", form.clip);
  if (!(form.clip > 0)) fail<ModelError>("'clip' is {}, but must be positive", form.clip);
  return form;
}

void require_shape(Inference& node, Input input, const Shape& expected, std::string_view why) {
  if (input > kR && !node.has_input(input)) return;
  const Shape shape = node.shape(input, static_cast<int>(expected.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) node.require(equal(shape[axis], expected[axis]), why);
}

/// The shape rule that an operator and its recurrence share.
struct Signature {
  Signature(Inference& node, const Form& form, const Shape& x)
      : dtype(node.dtype(kX)), time(x[form.batch_first ? 1 : 0]) {
    node.runs_only_on(dtype, {DType::float32});
    for (size_t input = 0; input < node.input_count(); ++input) {
      const DType expected = input == kLengths ? DType::int32 : dtype;
      if (node.has_input(input) && node.dtype(input) != expected) {
        fail<ModelError>("input {} is {}, but must be {}", input, name_of(node.dtype(input)),
                         name_of(expected));
      }
    }
    const Expr batch = x[form.batch_first ? 0 : 1];
    const Expr directions = form.directions;
    const Attributes& attributes = node.attributes();
    const Expr hidden =
        attributes.has("hidden_size") ? attributes.get_int("hidden_size") : node.shape(kR, 3)[2];
    node.require(less_equal(1, hidden), "the hidden size must be at least 1");
    const Expr gate_units = hidden * gate_count(form.cell);
    state = form.batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
    sequence =
        form.batch_first ? Shape{batch, time, directions, hidden} : Shape{time, directions, batch, hidden};
    require_shape(node, kR, {directions, gate_units, hidden},
                  "R must be [directions, gates * hidden, hidden]");
    require_shape(node, kW, {directions, gate_units, x[2]},
                  "W must be [directions, gates * hidden, input size]");
    require_shape(node, kBias, {directions, 2 * gate_units}, "B must be [directions, 2 * gates * hidden]");
    require_shape(node, kLengths, {batch}, "there must be one length for each sequence");
    require_shape(node, kInitialHidden, state, "initial_h must have the shape of the last hidden state");
    require_shape(node, kInitialCell, state, "initial_c must have the shape of the last cell state");
    require_shape(node, kPeepholes, {directions, 3 * hidden}, "P must be [directions, 3 * hidden]");
  }

  DType dtype;
  Expr time;
  Shape state;
  Shape sequence;
};

class Recurrent final : public Operator {
 public:
  explicit Recurrent(Cell cell) : cell_(cell) {}

  void infer(Inference& node) override {
    const Form form = read_form(node.attributes(), cell_);
    const Shape x = node.shape(kX, 3);
    const Signature signature(node, form, x);
    node.set_output(0, signature.dtype, signature.sequence);
    node.set_output(1, signature.dtype, signature.state);
    node.set_output(2, signature.dtype, signature.state);
    // A kernel runs only if its first output has elements, and the states have some even with no time step.
    state_first_ = !node.has_output(0) || ((node.has_output(1) || node.has_output(2)) &&
                                           !sym::proven(less_equal(1, signature.time)));
  }

  bool lower(Builder& builder) const override {
    const ValueIds inputs = builder.node().inputs;
    Attributes attributes = builder.node().attributes;
    attributes.set("state_first", int64_t{state_first_});

    const ValueIds wanted = builder.node().outputs;
    const auto place = [&](size_t output) {
      return state_first_ ? (output + state_count()) % (state_count() + 1) : output;
    };
    size_t count = 1;
    for (size_t output = 0; output < wanted.size(); ++output) {
      if (wanted[output] != kNoValue) count = std::max(count, place(output) + 1);
    }
    const ValueIds results = builder.add_node(recurrence_name(cell_), inputs, attributes, count);
    for (size_t output = 0; output < wanted.size(); ++output) {
      if (wanted[output] != kNoValue) builder.replace_output(output, results[place(output)]);
    }
    return true;
  }

 private:
  size_t state_count() const { return cell_ == Cell::lstm ? 2 : 1; }

  Cell cell_;
  bool state_first_ = false;
};

/// The outputs are the standard operator's; with the attribute `state_first`, Y comes after the states.
class Recurrence final : public KernelOperator {
 public:
  explicit Recurrence(Cell cell) : cell_(cell) {}

  void infer(Inference& node) override {
    kernel_ = kernels::Recurrence(read_form(node.attributes(), cell_));
    const Signature signature(node, kernel_.form(), node.shape(kX, 3));
    sequence_output_ = !node.attributes().get_flag("state_first") ? 0 : cell_ == Cell::lstm ? 2 : 1;
    for (size_t output = 0; output < node.output_count(); ++output) {
      node.set_output(output, signature.dtype,
                      output == sequence_output_ ? signature.sequence : signature.state);
    }
  }

  Packed choose_packing(const Packing& packing) override {
    Packed packed;
    for (const Input input : {kW, kR}) {
      const Tensor& weights = packing.constants[input];
      if (!weights) continue;
      packed_shapes_[factor(input)] = Dims(weights.shape().begin(), weights.shape().end());
      packed.inputs |= 1U << input;
      packed.bytes += kernel_.choose_packing(factor(input), weights.shape());
    }
    return packed;
  }

  void pack(const Packing& packing) override {
    for (const Input input : {kW, kR}) {
      if (packed_shapes_[factor(input)].empty()) continue;
      kernel_.pack(factor(input), view_of(packing.constants[input]), packing.parallel_for);
    }
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    const Axes first = output_axes(0);
    for (int axis = 0; axis < operands.outputs[0].rank(); ++axis) {
      if (axis != first.direction && axis != first.batch) map.keep_whole(axis);
    }
    const auto follow = [&](std::span<AxisUse> uses, Axes axes) {
      if (axes.direction >= 0) uses[axes.direction] = AxisUse::same(first.direction);
      if (axes.batch >= 0) uses[axes.batch] = AxisUse::same(first.batch);
    };
    for (size_t input = 0; input < operands.inputs.size(); ++input) {
      if (operands.has_input(input)) follow(map.input(input), input_axes(input));
    }
    for (size_t output = 1; output < operands.outputs.size(); ++output) {
      if (operands.has_output(output)) follow(map.output(output), output_axes(output));
    }
  }

  Layout layout(const Operands& operands) const override {
    return {.unit_inputs = {Layout::kAny, Layout::kAny, Layout::kAny, 1, Layout::kAny, 2, 2, 1},
            .unit_output = operands.outputs[0].rank() - 1};
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const Axes axes = output_axes(0);
    const DimSpan x = operands.inputs[kX].shape;
    const kernels::Recurrence::Size size{.inputs = x[2],
                                         .hidden = operands.outputs[0].shape.back(),
                                         .sequences = box[axes.batch].size(),
                                         .steps = x[batch_first() ? 1 : 0]};
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double directions = real(box[axes.direction].size());
    const double weights = real(gate_count(cell_) * size.hidden) * real(size.inputs + size.hidden);
    return {.flops = 2 * directions * real(size.steps) * real(size.sequences) * weights,
            .cycles = directions * kernel_.cycles(size),
            .scratch_bytes = kernel_.scratch_bytes(size),
            .splits = {{axes.direction}, {axes.batch}}};
  }

  void run(const Call& call) const override {
    const auto input = [&](size_t index) { return call.has_input(index) ? call.inputs[index] : View{}; };
    const auto output = [&](size_t index) { return call.has_output(index) ? call.outputs[index] : View{}; };
    const auto weights = [&](Input index) {
      const Dims& shape = packed_shapes_[factor(index)];
      return shape.empty() ? input(index) : View{.shape = shape};
    };
    const size_t first_state = sequence_output_ == 0 ? 1 : 0;
    const Axes axes = output_axes(0);
    kernel_.run({input(kX), weights(kW), weights(kR), input(kBias), input(kLengths), input(kInitialHidden),
                 input(kInitialCell), input(kPeepholes), output(sequence_output_), output(first_state),
                 cell_ == Cell::lstm ? output(first_state + 1) : View{}},
                call.box[axes.direction], call.box[axes.batch], call.scratch);
  }

 private:
  /// Where an operand has these axes, or -1.
  struct Axes {
    int direction;
    int batch;
  };

  static kernels::Recurrence::Factor factor(Input input) {
    return input == kW ? kernels::Recurrence::kInputWeights : kernels::Recurrence::kRecurrentWeights;
  }

  bool batch_first() const { return kernel_.form().batch_first; }
  Axes state_axes() const { return batch_first() ? Axes{1, 0} : Axes{0, 1}; }

  Axes input_axes(size_t input) const {
    switch (input) {
      case kX: return {-1, batch_first() ? 0 : 1};
      case kLengths: return {-1, 0};
      case kInitialHidden:
      case kInitialCell: return state_axes();
      default: return {0, -1};
    }
  }

  Axes output_axes(size_t output) const {
    if (output != sequence_output_) return state_axes();
    return batch_first() ? Axes{2, 0} : Axes{1, 2};
  }

  Cell cell_;
  size_t sequence_output_ = 0;
  kernels::Recurrence kernel_;
  std::array<Dims, 2> packed_shapes_;  ///< By factor.
};

}  // namespace

void register_recurrent(Registry& registry) {
  const auto add = [&](std::string_view name, Cell cell, int max_inputs, int max_outputs) {
    registry.add<Recurrent>(name, {3, max_inputs, max_outputs}, cell);
    registry.add<Recurrence>(recurrence_name(cell), {3, max_inputs, max_outputs}, cell);
  };
  add("RNN", Cell::rnn, 6, 2);
  add("GRU", Cell::gru, 6, 2);
  add("LSTM", Cell::lstm, 8, 3);
}

}  // namespace lamina::ops
