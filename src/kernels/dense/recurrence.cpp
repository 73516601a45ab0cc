#include "kernels/dense/recurrence.h"

#include "base/error.h"
#include "base/memory.h"
#include "kernels/dense/strip.h"

namespace lamina::kernels {
namespace {

/// How many sequences go through time together. That bounds scratch, and keeps their states in the cache.
constexpr int64_t kBlockSequences = 24;
/// The rows, time steps times sequences, of one product with the input weights.
constexpr int64_t kProjectedRows = 48;
/// About this many recurrent weights are used at a time.
constexpr int64_t kPartWeights = 24 * 1024;
static_assert(kProjectedRows >= kBlockSequences);

Weights weights_of(const View& view, int64_t direction) {
  Weights weights{.columns = view.shape[1], .channels = view.shape[2]};
  if (view.origin == nullptr) return weights;
  weights.data = view.origin + direction * view.strides[0] * int64_t{sizeof(float)};
  weights.column_stride = view.strides[1];
  weights.channel_stride = view.strides[2];
  return weights;
}

/// For each sequence, scratch holds the hidden state, the cell state and the recurrent product.
int64_t state_floats(Cell cell, int64_t hidden) {
  return round_up(checked_mul(2 + gate_count(cell), hidden), kAlignment / int64_t{sizeof(float)});
}

int64_t projected_floats(Cell cell, int64_t hidden) {
  return round_up(checked_mul(gate_count(cell), hidden), kAlignment / int64_t{sizeof(float)});
}

int64_t projected_rows(int64_t sequences, int64_t steps) {
  return std::min(kProjectedRows, sequences * std::min(steps, kProjectedRows));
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
        projected_(states_ + batch.size() * pitch_),
        projected_pitch_(projected_floats(form_.cell, hidden_)),
        steps_ahead_(kProjectedRows / batch.size()),
        product_scratch_(reinterpret_cast<std::byte*>(projected_ + projected_rows(batch.size(), duration()) *
                                                                       projected_pitch_)),
        gates_{.size = hidden_,
               .input_bias = of_direction(operands.bias),
               .peepholes = of_direction(operands.peepholes),
               .activations = form_.activations.data() + direction * activation_count(form_.cell),
               .clip = form_.clip,
               .input_forget = form_.input_forget,
               .linear_before_reset = form_.linear_before_reset},
        product_{.axes = {{batch.size(), pitch_, pitch_, 0}},
                 .weights = weights_of(operands.r, direction),
                 .packed = packed(kernel, kRecurrentWeights),
                 .c = states_ + 2 * hidden_},
        projection_{.columns = {0, gate_count(form_.cell) * hidden_},
                    .channel_stride = operands.x.strides[2],
                    .weights = weights_of(operands.w, direction),
                    .packed = packed(kernel, kInputWeights)} {
    if (operands.bias) product_.epilogue.bias = gates_.input_bias + gate_count(form_.cell) * hidden_;
  }

  void run() {
    int64_t longest = 0;
    for (int64_t sequence = batch_.begin; sequence < batch_.end; ++sequence) {
      longest = std::max(longest, length(sequence));
      copy(state_in(operands_.initial_hidden, sequence), hidden(sequence));
      copy(state_in(operands_.initial_cell, sequence), cell(sequence));
    }
    for (int64_t step = 0; step < longest; ++step) {
      if (step % steps_ahead_ == 0) project(step);
      advance(step);
    }
    for (int64_t sequence = batch_.begin; sequence < batch_.end; ++sequence) {
      const bool ran = length(sequence) > 0;
      copy(ran ? hidden(sequence) : nullptr, state_in(operands_.last_hidden, sequence));
      copy(ran ? cell(sequence) : nullptr, state_in(operands_.last_cell, sequence));
      for (int64_t time = length(sequence); time < duration(); ++time) copy(nullptr, output(time, sequence));
    }
  }

 private:
  int64_t duration() const { return operands_.x.shape[time_axis_]; }
  bool runs_backwards() const { return form_.reverse || direction_ == 1; }
  int64_t time_of(int64_t step, int64_t steps) const { return runs_backwards() ? steps - 1 - step : step; }
  const float* packed(const Recurrence& kernel, Factor factor) const {
    return kernel.uses_packed_[factor] ? kernel.packed_[factor][static_cast<size_t>(direction_)].data()
                                       : nullptr;
  }
  float* projected(int64_t step, int64_t sequence) const {
    return projected_ + (step % steps_ahead_ * batch_.size() + sequence - batch_.begin) * projected_pitch_;
  }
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

  /// X W' for the steps from `step` on. Neighbouring sequences of one length share a product.
  void project(int64_t step) {
    const View& x = operands_.x;
    const int64_t time_stride = x.strides[time_axis_];
    const int64_t sequence_stride = x.strides[1 - time_axis_];
    for (int64_t first = batch_.begin, end = first; first < batch_.end; first = end) {
      const int64_t steps = length(first);
      while (end < batch_.end && length(end) == steps) ++end;
      if (step >= steps) continue;
      projection_.axes = {
          {end - first, sequence_stride, projected_pitch_, 0},
          {std::min(steps_ahead_, steps - step), runs_backwards() ? -time_stride : time_stride,
           batch_.size() * projected_pitch_, 0}};
      projection_.a = x.data<float>() + time_of(step, steps) * time_stride + first * sequence_stride;
      projection_.c = projected(step, first);
      multiply(projection_, product_scratch_);
    }
  }

  /// Every other step goes through the weights backwards, and so starts with those that are still in the
  /// cache.
  void multiply_gates(const float* states, int64_t first_gate, int64_t end_gate, int64_t step) {
    const Interval columns{first_gate * hidden_, end_gate * hidden_};
    const int64_t width = round_up(ceil_div(kPartWeights, hidden_), kTileColumns);
    const int64_t first = columns.begin / width;
    const int64_t last = (columns.end - 1) / width;
    product_.a = states;
    for (int64_t i = 0; i <= last - first; ++i) {
      const int64_t part = step % 2 == 0 ? first + i : last - i;
      product_.columns = intersect(columns, {part * width, (part + 1) * width});
      multiply(product_, product_scratch_);
    }
  }

  /// Applies `function` to each sequence that has not ended.
  void apply(void (*function)(const Gates&), int64_t step, bool ends_step) {
    for (int64_t sequence = batch_.begin; sequence < batch_.end; ++sequence) {
      const int64_t steps = length(sequence);
      if (step >= steps) continue;
      gates_.projected = projected(step, sequence);
      gates_.hidden = hidden(sequence);
      gates_.cell = cell(sequence);
      gates_.recurrent = cell(sequence) + hidden_;
      function(gates_);
      if (ends_step) copy(gates_.hidden, output(time_of(step, steps), sequence));
    }
  }

  void advance(int64_t step) {
    if (form_.cell == Cell::gru && !form_.linear_before_reset) {
      multiply_gates(hidden(batch_.begin), 0, 2, step);
      apply(gru_reset, step, false);
      multiply_gates(cell(batch_.begin), 2, 3, step);
    } else {
      multiply_gates(hidden(batch_.begin), 0, gate_count(form_.cell), step);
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
  float* const projected_;
  const int64_t projected_pitch_;
  const int64_t steps_ahead_;
  std::byte* const product_scratch_;
  Gates gates_;
  Product product_;
  Product projection_;
};

int64_t Recurrence::choose_packing(Factor factor, DimSpan shape) {
  uses_packed_[factor] = true;
  return checked_mul(form_.directions, PackedWeights::bytes(weights_of({.shape = shape}, 0)));
}

void Recurrence::pack(Factor factor, const View& weights, ParallelFor parallel_for) {
  for (int64_t direction = 0; direction < form_.directions; ++direction) {
    packed_[factor].emplace_back(weights_of(weights, direction), parallel_for);
  }
}

ProductSize Recurrence::product_size(Factor factor, const Size& size, int64_t rows) const {
  return {.rows = rows,
          .columns = gate_count(form_.cell) * size.hidden,
          .channels = factor == kInputWeights ? size.inputs : size.hidden,
          .packed = uses_packed_[factor]};
}

int64_t Recurrence::scratch_bytes(const Size& size) const {
  const int64_t sequences = std::min(size.sequences, kBlockSequences);
  const int64_t rows = projected_rows(sequences, size.steps);
  const int64_t floats = checked_add(checked_mul(sequences, state_floats(form_.cell, size.hidden)),
                                     checked_mul(rows, projected_floats(form_.cell, size.hidden)));
  return checked_add(checked_mul(floats, sizeof(float)),
                     std::max(kernels::scratch_bytes(product_size(kInputWeights, size, rows)),
                              kernels::scratch_bytes(product_size(kRecurrentWeights, size, sequences))));
}

double Recurrence::cycles(const Size& size) const {
  const ProductSize step = product_size(kRecurrentWeights, size, size.sequences);
  const double gates = 2.5 * static_cast<double>(step.rows) * static_cast<double>(step.columns);
  return estimate_cycles(product_size(kInputWeights, size, size.sequences * size.steps)) +
         static_cast<double>(size.steps) * (estimate_cycles(step) + gates);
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
