#include "ops/expansion.h"
#include "ops/quantized/families.h"

namespace lamina::ops::quantized {
namespace {

/// From [directions, inputs, gates], with a scale for each direction or each gate, to LSTM's float weights.
ValueId dequantized_weights(Expander& x, size_t index, size_t scale, std::string_view name) {
  const ValueId stored = x.with_rank(x.input(index), 3, name);
  const auto per_gate = [&](ValueId value) {
    const Shape shape = x.shape(value);
    if (shape.empty() || shape.size() > 2)
      fail<ModelError>("the scale and zero point of '{}' need 1 or 2 axes", name);
    return x.cast(x.reshape(value, {shape[0], 1, shape.size() == 2 ? shape[1] : 1}), DType::float32);
  };
  const ValueId centred = x("Sub", {x.cast(stored, DType::float32), per_gate(x.input(scale + 1))});
  return x.transpose(x("Mul", {centred, per_gate(x.input(scale))}), {0, 2, 1});
}

/// The inputs and states stay in float32.
void dynamic_quantize_lstm(Expander& x) {
  ValueIds inputs{x.input(0), dequantized_weights(x, 1, 8, "W"), dequantized_weights(x, 2, 10, "R")};
  for (size_t index = 3; index < 8; ++index) inputs.push_back(x.input(index));
  const ValueIds results = x.add_node("LSTM", inputs, x.attributes(), 3);
  for (size_t index = 0; index < results.size(); ++index) x.set_output(index, results[index]);
}

}  // namespace

void register_recurrent(Registry& registry) {
  registry.add<Expansion>("com.microsoft.DynamicQuantizeLSTM", {12, 12, 3}, dynamic_quantize_lstm);
}

}  // namespace lamina::ops::quantized
