#include "kernels/dense/recurrence.h"

#include "base/error.h"
#include "base/memory.h"

namespace lamina::kernels {
namespace {

/// How many sequences go through time together. That bounds scratch, and keeps their states in the cache.
constexpr int64_t kBlockSequences = 24;

Weights recurrent_weights(const View& r, int64_t direction) {
  Weights weights{.columns = r.shape[1], .channels = r.shape[2]};
  if (r.origin == nullptr) return weights;
  weights.data = r.origin + direction * r.strides[0] * int64_t{sizeof(float)};
  weights.column_stride = r.strides[1];
  weights.channel_stride = r.strides[2];
  return weights;
}

/// For each sequence, scratch holds the hidden state, the cell state and the recurrent product.
int64_t state_floats(Cell cell, int64_t hidden) {
  return round_up(checked_mul(2 + gate_count(cell), hidden), kAlignment / int64_t{sizeof(float)});
}

}  // namespace

/// One direction, for one block of sequences.
class Recurrence::Pass {
 public:
  Pass(const Recurrence& kernel, const Operands& operands, int64_t direction, Interval batch,
       std::byte* scratch)
      : form_(kernel.form_),
        operands_(operands),
        direction_(direction),
        batch_(batch),
        hidden_(operands.r.shape[2]),
        pitch_(state_floats(form_.cell, hidden_)),
        time_axis_(form_.batch_first ? 1 : 0),
        states_(reinterpret_cast<float*>(scratch)),
        product_scratch_(reinterpret_cast<std::byte*>(states_ + batch.size() * pitch_)),
        gates_{.size = hidden_,
               .input_bias = of_direction(operands.bias),
               .peepholes = of_direction(operands.peepholes),
               .activations = form_.activations.data() + direction * activation_count(form_.cell),
               .clip = form_.clip,
               .input_forget = form_.input_forget,
               .linear_before_reset = form_.linear_before_reset},
        product_{
            .axes = {{batch.size(), pitch_, pitch_, 0}},
            .weights = recurrent_weights(operands.r, direction),
            .packed = kernel.uses_packed_ ? kernel.packed_[static_cast<size_t>(direction)].data() : nullptr,
            .c = states_ + 2 * hidden_} {
    if (operands.bias) product_.epilogue.bias = gates_.input_bias + gate_count(form_.cell) * hidden_;
  }

  void run() {
    int64_t longest = 0;
    for (int64_t sequence = batch_.begin; sequence < batch_.end; ++sequence) {
      longest = std::max(longest, length(sequence));
      copy(state_in(operands_.initial_hidden, sequence), hidden(sequence));
      copy(state_in(operands_.initial_cell, sequence), cell(sequence));
    }
    for (int64_t step = 0; step < longest; ++step) advance(step);
    for (int64_t sequence = batch_.begin; sequence < batch_.end; ++sequence) {
      const bool ran = length(sequence) > 0;
      copy(ran ? hidden(sequence) : nullptr, state_in(operands_.last_hidden, sequence));
      copy(ran ? cell(sequence) : nullptr, state_in(operands_.last_cell, sequence));
      for (int64_t time = length(sequence); time < duration(); ++time) copy(nullptr, output(time, sequence));
    }
  }

 private:
  int64_t duration() const { return operands_.projected.shape[time_axis_]; }
  float* hidden(int64_t sequence) const { return states_ + (sequence - batch_.begin) * pitch_; }
  float* cell(int64_t sequence) const { return hidden(sequence) + hidden_; }

  int64_t length(int64_t sequence) const {
    const View& lengths = operands_.lengths;
    if (!lengths) return duration();
    const int64_t value = lengths.data<int32_t>()[sequence * lengths.strides[0]];
    if (value < 0 || value > duration()) {
      fail<InputError>("sequence {} has the length {}, but it must be from 0 to {}", sequence, value,
                       duration());
    }
    return value;
  }

  // These three are null for an absent operand.
  const float* of_direction(const View& view) const {
    return view ? view.data<float>() + direction_ * view.strides[0] : nullptr;
  }
  float* state_in(const View& view, int64_t sequence) const {
    if (!view) return nullptr;
    return view.data<float>() + direction_ * view.strides[time_axis_] +
           sequence * view.strides[1 - time_axis_];
  }
  float* output(int64_t time, int64_t sequence) const {
    const View& view = operands_.sequence;
    if (!view) return nullptr;
    return view.data<float>() + time * view.strides[time_axis_] + direction_ * view.strides[time_axis_ + 1] +
           sequence * view.strides[form_.batch_first ? 0 : 2];
  }

  /// Null stands for zeros in `from`, and for nowhere in `to`.
  void copy(const float* from, float* to) const {
    if (to == nullptr) return;
    if (from == nullptr) {
      std::fill_n(to, hidden_, 0.0F);
    } else {
      std::copy_n(from, hidden_, to);
    }
  }

  void multiply_gates(const float* states, int64_t first_gate, int64_t end_gate) {
    product_.a = states;
    product_.columns = {first_gate * hidden_, end_gate * hidden_};
    multiply(product_, product_scratch_);
  }

  /// Applies `function` to each sequence that has not ended.
  void apply(void (*function)(const Gates&), int64_t step, bool ends_step) {
    const View& projected = operands_.projected;
    for (int64_t sequence = batch_.begin; sequence < batch_.end; ++sequence) {
      const int64_t steps = length(sequence);
      if (step >= steps) continue;
      const int64_t time = form_.reverse || direction_ == 1 ? steps - 1 - step : step;
      gates_.projected = projected.data<float>() + time * projected.strides[time_axis_] +
                         sequence * projected.strides[1 - time_axis_] + direction_ * projected.strides[2];
      gates_.hidden = hidden(sequence);
      gates_.cell = cell(sequence);
      gates_.recurrent = cell(sequence) + hidden_;
      function(gates_);
      if (ends_step) copy(gates_.hidden, output(time, sequence));
    }
  }

  void advance(int64_t step) {
    if (form_.cell == Cell::gru && !form_.linear_before_reset) {
      multiply_gates(hidden(batch_.begin), 0, 2);
      apply(gru_reset, step, false);
      multiply_gates(cell(batch_.begin), 2, 3);
    } else {
      multiply_gates(hidden(batch_.begin), 0, gate_count(form_.cell));
    }
    apply(form_.cell == Cell::lstm ? lstm_step : form_.cell == Cell::gru ? gru_step : rnn_step, step, true);
  }

  const Form& form_;
  const Operands& operands_;
  const int64_t direction_;
  const Interval batch_;
  const int64_t hidden_;
  const int64_t pitch_;
  const size_t time_axis_;  ///< In the states, the direction takes its place.
  float* const states_;
  std::byte* const product_scratch_;
  Gates gates_;
  Product product_;
};

int64_t Recurrence::choose_packing(DimSpan r_shape) {
  uses_packed_ = true;
  return checked_mul(form_.directions, PackedWeights::bytes(recurrent_weights({.shape = r_shape}, 0)));
}

void Recurrence::pack(const View& r, ParallelFor parallel_for) {
  for (int64_t direction = 0; direction < form_.directions; ++direction) {
    packed_.emplace_back(recurrent_weights(r, direction), parallel_for);
  }
}

ProductSize Recurrence::product_size(int64_t hidden, int64_t sequences) const {
  return {.rows = sequences,
          .columns = gate_count(form_.cell) * hidden,
          .channels = hidden,
          .packed = uses_packed_};
}

int64_t Recurrence::scratch_bytes(int64_t hidden, int64_t sequences) const {
  const int64_t rows = std::min(sequences, kBlockSequences);
  return checked_add(checked_mul(rows * int64_t{sizeof(float)}, state_floats(form_.cell, hidden)),
                     kernels::scratch_bytes(product_size(hidden, rows)));
}

double Recurrence::cycles_per_step(int64_t hidden, int64_t sequences) const {
  const ProductSize size = product_size(hidden, sequences);
  return estimate_cycles(size) + 2.5 * static_cast<double>(size.rows) * static_cast<double>(size.columns);
}

void Recurrence::run(const Operands& operands, Interval directions, Interval batch,
                     std::byte* scratch) const {
  for (int64_t direction = directions.begin; direction < directions.end; ++direction) {
    for (int64_t first = batch.begin; first < batch.end; first += kBlockSequences) {
      Pass(*this, operands, direction, {first, std::min(first + kBlockSequences, batch.end)}, scratch).run();
    }
  }
}

}  // namespace lamina::kernels
