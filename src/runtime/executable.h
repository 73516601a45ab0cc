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
  const Progress* progress = nullptr;
};

/// A compiled graph that can be called, from several threads at once.
class Executable {
 public:
  enum class Role : std::uint8_t { model, subgraph };
  /// Other compilations of the same graph, each made when a call first needs it. See compile::Settings.
  enum Flavor : std::uint8_t { kUsual = 0, kCautious = 1, kFrugal = 2 };

  Executable(Graph graph, compile::DimBounds bounds, Engine& engine, Role role, int flavor = kUsual);
  ~Executable();

  const compile::Program& program() const { return program_; }

  /// `wishes` is by output, or empty for all of them. Those that are not wanted come back empty.
  std::vector<Data> run(std::span<const Data> inputs, std::span<const OutputWish> wishes,
                        const CallState& state) const;

  // These take the values of the input dims.
  /// For each input, the box that the wishes depend on.
  std::vector<Box> input_regions(std::vector<int64_t> symbols, std::span<const OutputWish> wishes) const;
  /// For row-major inputs. Throws BudgetError as the call would.
  plan::Forecast forecast(std::vector<int64_t> symbols, std::span<const OutputWish> wishes) const;

 private:
  struct Prepared;
  struct Frame;

  std::vector<Data> run_stages(std::span<const Data> inputs, std::span<const OutputWish> wishes,
                               const CallState& state) const;
  plan::Forecast forecast_stages(std::vector<int64_t> symbols, std::span<const OutputWish> wishes) const;
  /// Null if the sizes break an assumption.
  std::shared_ptr<const Prepared> prepare(size_t stage, const Frame& frame) const;
  /// Evaluates a stage's tape and checks its rules. Returns nothing if the sizes break an assumption.
  std::optional<std::vector<int64_t>> evaluate(size_t stage, DimSpan symbols) const;
  std::vector<plan::OutputRequest> requests_for(DimSpan slots, std::span<const OutputWish> wishes) const;
  void run_segment(size_t stage, const Prepared& prepared, Frame& frame) const;
  void run_dynamic(size_t stage, DimSpan params, Frame& frame) const;
  bool is_working_memory(compile::Register where, const CallState& state) const;
  int64_t held_bytes(const Frame& frame) const;
  bool plans_wishes() const;
  const Executable& with(Flavor flavor) const;
  template <class Attempt>
  auto or_frugally(const Attempt& attempt) const;

  Engine& engine_;
  const Role role_;
  const int flavor_;
  const int64_t id_;
  compile::Program program_;
  std::vector<std::vector<std::unique_ptr<Callee>>> callees_;  ///< By stage, by subgraph.

  // Kept only if another flavor would differ.
  Graph source_;
  compile::DimBounds bounds_;
  mutable std::mutex flavors_mutex_;
  mutable std::array<std::unique_ptr<Executable>, 3> flavors_;
};

}  // namespace lamina::runtime
