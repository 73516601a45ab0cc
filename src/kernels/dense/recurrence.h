#pragma once

#include <array>
#include <vector>

#include "kernels/dense/gates.h"
#include "kernels/dense/product.h"
#include "kernels/view.h"

namespace lamina::kernels {

enum class Cell : std::uint8_t { rnn, gru, lstm };

constexpr int64_t gate_count(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }
constexpr int64_t activation_count(Cell cell) { return cell == Cell::lstm ? 3 : cell == Cell::gru ? 2 : 1; }

/// The loop over time of ONNX's RNN, GRU and LSTM. It multiplies the input by its weights a few
/// steps ahead, so its memory does not grow with the length of the sequences.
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

  /// Shapes are ONNX's. Only the first three are required. The others have stride 1 along their last axis.
  struct Operands {
    View x;
    View w;  ///< Once this or the next is packed, only its shape matters.
    View r;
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

  enum Factor : std::uint8_t { kInputWeights, kRecurrentWeights };

  /// Decides to use packed weights, and returns their size in bytes. `pack` must follow before `run`.
  int64_t choose_packing(Factor factor, DimSpan shape);
  void pack(Factor factor, const View& weights, ParallelFor parallel_for);

  struct Size {
    int64_t inputs;
    int64_t hidden;
    int64_t sequences;
    int64_t steps;
  };

  int64_t scratch_bytes(const Size& size) const;
  /// For one direction.
  double cycles(const Size& size) const;

  /// Throws InputError for a length that is negative or beyond the time axis.
  void run(const Operands& operands, Interval directions, Interval batch, std::byte* scratch) const;

 private:
  class Pass;

  ProductSize product_size(Factor factor, const Size& size, int64_t rows) const;

  Form form_;
  std::array<bool, 2> uses_packed_{};
  std::array<std::vector<PackedWeights>, 2> packed_;  ///< By factor, then by direction.
};

}  // namespace lamina::kernels
