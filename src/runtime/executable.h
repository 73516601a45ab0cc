#pragma once

#include <memory>
#include <mutex>

#include "compile/compile.h"
#include "graph/data.h"
#include "plan/plan.h"
#include "runtime/engine.h"

namespace lamina::runtime {

class Callee;

/// What a caller wants of one output of a graph.
struct OutputWish {
  bool wanted = true;
  std::optional<std::vector<Slice>> region;
};

/// A compiled graph that can be called, from several threads at once.
class Executable {
 public:
  enum class Role : std::uint8_t { model, subgraph };

  Executable(Graph graph, compile::DimBounds bounds, Engine& engine, Role role, bool cautious = false);
  ~Executable();

  const compile::Program& program() const { return program_; }

  /// `wishes` is by output, or empty for all of them. Those that are not wanted come back empty.
  std::vector<Data> run(std::span<const Data> inputs, std::span<const OutputWish> wishes = {}) const;

  /// For each input, the box that the wishes depend on, given the values of the input dims.
  std::vector<Box> input_regions(std::vector<int64_t> symbols, std::span<const OutputWish> wishes) const;

 private:
  struct Prepared;
  struct Frame;

  /// Null if the sizes break an assumption.
  std::shared_ptr<const Prepared> prepare(size_t stage, const Frame& frame) const;
  /// Evaluates a stage's tape and checks its rules. Returns nothing if the sizes break an assumption.
  std::optional<std::vector<int64_t>> evaluate(size_t stage, DimSpan symbols) const;
  std::vector<plan::OutputRequest> requests_for(DimSpan slots, std::span<const OutputWish> wishes) const;
  void run_segment(const compile::Segment& segment, const Prepared& prepared, Frame& frame) const;
  void run_dynamic(size_t stage, DimSpan params, Frame& frame) const;
  bool plans_wishes() const;
  const Executable& cautious() const;

  Engine& engine_;
  const Role role_;
  const int64_t id_;
  compile::Program program_;
  std::vector<std::vector<std::unique_ptr<Callee>>> callees_;  ///< By stage, by subgraph.

  // Kept only if the program has assumptions.
  Graph source_;
  compile::DimBounds bounds_;
  mutable std::mutex cautious_mutex_;
  mutable std::unique_ptr<Executable> cautious_;
};

/// The box that NumPy would take with these slices. Throws InputError if there are too many.
Box resolve_region(const std::string& name, std::span<const Slice> slices, DimSpan shape);

}  // namespace lamina::runtime
