#include "kernels/dense/gates.h"

#include "kernels/dense_fixture.h"
#include "kernels/each_target.h"

namespace lamina::kernels::dense_test {
namespace {

/// One sequence's operands. The states have one element too many, which must stay as it is.
struct Step {
  Step(int64_t size, Random& random)
      : projected({4, size}, 1, random),
        bias({4, size}, 1, random),
        recurrent({4, size}, 1, random),
        peepholes({3, size}, 1, random),
        hidden({size + 1}, 0, random),
        cell({size + 1}, 0, random),
        old_hidden(hidden.values),
        old_cell(cell.values),
        activations{activation_named(random.one_in(2) ? "Sigmoid" : "HardSigmoid"),
                    activation_named(random.one_in(2) ? "Tanh" : "Softsign"), activation_named("Tanh")},
        gates{size,
              projected.values.data(),
              bias.values.data(),
              recurrent.values.data(),
              peepholes.values.data(),
              hidden.values.data(),
              cell.values.data(),
              activations,
              1.5F} {}

  double sum(int64_t gate, int64_t unit, double recurrent_scale = 1) {
    return projected.at({gate, unit}) + bias.at({gate, unit}) + recurrent_scale * recurrent.at({gate, unit});
  }
  double apply(int index, double x) const { return activate(activations[index], std::clamp(x, -1.5, 1.5)); }

  Array projected, bias, recurrent, peepholes, hidden, cell;
  std::vector<float> old_hidden, old_cell;
  Activation activations[3];
  Gates gates;
};

template <class Check>
void check_each_unit(void (*function)(const Gates&), Check check) {
  on_each_target([&] {
    Random random;
    for (int64_t size = 1; size < 36; ++size) {
      Step step(size, random);
      step.gates.linear_before_reset = step.gates.input_forget = random.one_in(2);
      function(step.gates);
      for (int64_t unit = 0; unit < size; ++unit) check(step, unit);
      EXPECT_EQ(step.hidden.values.back(), step.old_hidden.back());
      EXPECT_EQ(step.cell.values.back(), step.old_cell.back());
    }
  });
}

TEST(Gates, Rnn) {
  check_each_unit(rnn_step, [](Step& step, int64_t unit) {
    EXPECT_NEAR(step.hidden.values[unit], step.apply(0, step.sum(0, unit)), 1e-6);
  });
}

TEST(Gates, Lstm) {
  check_each_unit(lstm_step, [](Step& step, int64_t unit) {
    const auto open = [&](int64_t gate, double cell) {
      return step.apply(0, step.sum(gate, unit) + step.peepholes.at({gate, unit}) * cell);
    };
    const double input = open(0, step.old_cell[unit]);
    const double forget = step.gates.input_forget ? 1 - input : open(2, step.old_cell[unit]);
    const double cell = forget * step.old_cell[unit] + input * step.apply(1, step.sum(3, unit));
    EXPECT_NEAR(step.cell.values[unit], cell, 1e-6);
    EXPECT_NEAR(step.hidden.values[unit], open(1, cell) * std::tanh(cell), 1e-6);
  });
}

TEST(Gates, Gru) {
  check_each_unit(gru_reset, [](Step& step, int64_t unit) {
    EXPECT_NEAR(step.cell.values[unit], step.apply(0, step.sum(1, unit)) * step.old_hidden[unit], 1e-6);
  });
  check_each_unit(gru_step, [](Step& step, int64_t unit) {
    const double update = step.apply(0, step.sum(0, unit));
    const double reset = step.gates.linear_before_reset ? step.apply(0, step.sum(1, unit)) : 1;
    const double candidate = step.apply(1, step.sum(2, unit, reset));
    EXPECT_NEAR(step.hidden.values[unit], (1 - update) * candidate + update * step.old_hidden[unit], 1e-6);
  });
}

}  // namespace
}  // namespace lamina::kernels::dense_test
