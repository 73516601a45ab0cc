#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "compile/compile.h"
#include "plan/forecast.h"
#include "runtime/engine.h"
#include "runtime/executor.h"
#include "runtime/outputs.h"

namespace lamina::runtime {

class Callee;

/// What a call hands down to the subgraphs that it runs.
struct CallState {
  int64_t held_bytes = 0;  ///< Working memory that its callers hold meanwhile.
  /// Its results become the model's outputs, which the budget does not count.
  bool outputs_are_final = true;
  Watchers watchers;
  std::uint64_t repetition = 0;  ///< See ops::Occasion.
};

/// A compiled graph that can be called, from several threads at once. A graph of one segment is planned as a
/// whole before it runs (see PreparedCall); any graph can be run stage by stage.
class Executable : public Cached {
 public:
  enum class Role : std::uint8_t { model, subgraph };
  /// Other compilations of the same graph, each made when a call first needs it. See compile::Settings.
  enum Flavor : std::uint8_t { kUsual = 0, kCautious = 1, kFrugal = 2 };

  Executable(Graph graph, compile::DimBounds bounds, Engine& engine, Role role, int flavor = kUsual);
  ~Executable() override;

  const compile::Program& program() const { return program_; }
  Engine& engine() const { return engine_; }
  /// No other executable of its engine has it.
  int64_t id() const { return id_; }
  /// Whether it is one segment, whose sizes follow from the shapes and the values of its inputs.
  bool is_one_segment() const { return is_one_segment_; }
  /// Whether it is one segment, whose sizes follow from the shapes of its inputs.
  bool follows_from_shapes() const { return is_one_segment_ && program_.stages[0].bindings.empty(); }

  const Executable& with(Flavor flavor) const;
  /// Calls `attempt(*this)`. If the budget refuses that, tries the frugal flavor; if it refuses both, reports
  /// the lower floor.
  template <class Attempt>
  auto or_frugally(const Attempt& attempt) const {
    try {
      return attempt(*this);
    } catch (const BudgetError& usual) {
      if (!program_.has_frugal_form) throw;
      try {
        return attempt(with(kFrugal));
      } catch (const BudgetError& frugal) {
        if (frugal.minimum_bytes() < usual.minimum_bytes()) throw;
      }
      throw;
    }
  }

  /// Evaluates a stage's tape and checks its rules. Returns nothing if the sizes break an assumption.
  std::optional<std::vector<int64_t>> evaluate(size_t stage, DimSpan symbols) const;
  /// For one segment, which has an output port for each output, in order. `wishes` may be empty.
  std::vector<plan::OutputRequest> requests_for(DimSpan slots, std::span<const OutputWish> wishes) const;

  // In stages.cpp.
  /// Computes every output whole, planning each stage when its sizes are known.
  std::vector<Data> run(std::span<const Data> inputs, const CallState& state) const;

  // In forecast.cpp. These take the values of the input dims, and `wishes` by output or empty for all.
  /// Turns shares into regions, where the work that they take can be told.
  void settle_shares(std::vector<int64_t> symbols, std::span<OutputWish> wishes) const;
  /// For each input, the box that the wishes depend on.
  std::vector<Box> input_regions(std::vector<int64_t> symbols, std::span<const OutputWish> wishes) const;
  /// For row-major inputs. Throws BudgetError as the call would.
  plan::Forecast forecast(std::vector<int64_t> symbols, std::span<const OutputWish> wishes) const;

 private:
  class Frame;
  /// What a register holds. A budget counts neither inputs nor constants.
  enum class Holding : std::uint8_t { intermediate, output, given };

  plan::Forecast forecast_stages(std::vector<int64_t> symbols, std::span<const OutputWish> wishes) const;
  bool is_working_memory(compile::Register where, const CallState& state) const;

  Engine& engine_;
  const Role role_;
  const int flavor_;
  const int64_t id_;
  compile::Program program_;
  bool is_one_segment_;
  std::vector<Holding> holdings_;                              ///< By register.
  std::vector<std::vector<std::unique_ptr<Callee>>> callees_;  ///< By stage, by subgraph.

  // Kept only if another flavor would differ.
  Graph source_;
  compile::DimBounds bounds_;
  mutable std::mutex flavors_mutex_;
  mutable std::array<std::unique_ptr<Executable>, 3> flavors_;
};

inline Dims port_shape(const compile::Segment& segment, const compile::Segment::Port& port, DimSpan slots) {
  return plan::slot_values(segment.values[port.value].dims, slots);
}

}  // namespace lamina::runtime
