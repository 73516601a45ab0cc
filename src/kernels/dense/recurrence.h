#pragma once

#include <vector>

#include "kernels/dense/gates.h"
#include "kernels/dense/product.h"
#include "kernels/view.h"

namespace lamina::kernels {

enum class Cell : std::uint8_t { rnn, gru, lstm };

constexpr int64_t gate_count(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }
constexpr int64_t activation_count(Cell cell) { return cell == Cell::lstm ? 3 : cell == Cell::gru ? 2 : 1; }

/// The loop over time of ONNX's RNN, GRU and LSTM, given the product of the input and its weights.
class Recurrence {
 public:
  struct Form {
    Cell cell = Cell::rnn;
    int64_t directions = 1;
    bool reverse = false;  ///< For the first direction. A second one always runs backwards.
    bool batch_first = false;
    std::vector<Activation> activations;  ///< By direction.
    float clip = std::numeric_limits<float>::infinity();
    bool input_forget = false;
    bool linear_before_reset = false;
  };

  /// Shapes are ONNX's. Only the first two are required. All but `r` have stride 1 along their last axis.
  struct Operands {
    View projected;  ///< [time, batch, directions, gates * hidden], or with the batch first.
    View r;          ///< Once packed, only its shape matters.
    View bias;
    View lengths;
    View initial_hidden;
    View initial_cell;
    View peepholes;
    View sequence;     ///< Zero from each sequence's length on.
    View last_hidden;  ///< This and the next are zero for a sequence of length 0.
    View last_cell;
  };

  Recurrence() = default;
  explicit Recurrence(Form form) : form_(std::move(form)) {}

  const Form& form() const { return form_; }

  /// Decides to use packed weights, and returns their size in bytes. `pack` must follow before `run`.
  int64_t choose_packing(DimSpan r_shape);
  void pack(const View& r, ParallelFor parallel_for);

  int64_t scratch_bytes(int64_t hidden, int64_t sequences) const;
  double cycles_per_step(int64_t hidden, int64_t sequences) const;

  /// Throws InputError for a length that is negative or beyond the time axis.
  void run(const Operands& operands, Interval directions, Interval batch, std::byte* scratch) const;

 private:
  class Pass;

  ProductSize product_size(int64_t hidden, int64_t sequences) const;

  Form form_;
  bool uses_packed_ = false;
  std::vector<PackedWeights> packed_;  ///< By direction.
};

}  // namespace lamina::kernels
