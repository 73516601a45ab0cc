#pragma once

#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "graph/data.h"
#include "ops/axis_map.h"

namespace lamina::ops {

class Builder;
class Inference;

/// One node's operator. Its shape rule, value rule, axis map and kernel stand together in one class, which
/// derives from KernelOperator, ViewOperator or DynamicOperator, or from this class if it always lowers.
///
/// A new object is made each time a node is inferred. It may keep what `infer` and `pack` work out; after
/// that it is shared by all threads, through its const methods alone.
class Operator {
 public:
  virtual ~Operator() = default;

  /// The shape rule: checks the node, sets each output's dtype and shape, and states what it requires.
  virtual void infer(Inference& node) = 0;

  /// The value rule: sets the outputs' `elements` or `extremes` where it can. It runs after `infer`, unless
  /// the inputs are small constants, on which the kernel is run instead. It may throw Overflow to give up.
  virtual void infer_values(Inference& /*node*/) const {}

  /// Replaces the node by others and returns true, or does nothing.
  virtual bool lower(Builder& /*builder*/) const { return false; }

  /// The subgraph that always stands for the whole node, if `infer` found one. It is then inlined.
  virtual std::optional<size_t> taken_subgraph() const { return std::nullopt; }
};

/// An operator whose output shapes follow from sizes that are known before it runs.
class PlannedOperator : public Operator {
 public:
  /// Called only when the first output has elements. By default the operator runs whole.
  virtual void map_axes(const Operands& operands, AxisMap& map) const;

  /// The range of an `AxisUse::custom` axis, for a non-empty output range. Neither end of the result may
  /// fall as the same end of `range` rises.
  virtual Interval custom_range(const Operands& operands, size_t input, int axis, Interval range) const;
};

/// An operator that only readdresses its first input. It has no kernel, and its output no storage.
class ViewOperator : public PlannedOperator {
 public:
  /// Writes the strides of a view of the output that is valid within the non-empty `box`, and returns the
  /// offset of its origin from the input's, in elements. The input holds what the axis map says that `box`
  /// needs, and `can_view` held for the whole tensor in the same axis order.
  virtual int64_t view(const Operands& operands, BoxSpan box, std::span<int64_t> strides) const = 0;

  /// Whether the first input's strides allow a view. If not, it is first copied to row-major order.
  virtual bool can_view(const Operands& /*operands*/) const { return true; }
};

/// What a kernel asks of its operands' storage. The planner adds a copy wherever that is not met.
struct Layout {
  static constexpr int kAny = -1;

  /// By input: the axis that must have stride 1 (or size 1). Inputs beyond the list take any strides.
  SmallVector<int, 4> unit_inputs;
  /// The same for the first output, which is then stored with that axis innermost.
  int unit_output = kAny;
  /// Otherwise: store the first output in the axis order of an input of its rank, not row-major.
  bool follows_input = false;
  /// Every operand is aligned and row-major. Only for an operator that runs whole.
  bool row_major = false;
  /// A bit an input: the first output may share its storage, given equal shape, strides and element size.
  std::uint32_t in_place = 0;
  /// A bit an input: it is read with memcpy alone, so a constant can stay unaligned in its file.
  std::uint32_t unaligned = 0;
};

/// What computing a box takes, and how threads best share it.
struct Work {
  struct Split {
    int axis;
    int64_t grain = 1;  ///< Cuts fall on multiples of this, counted from the tensor's start.
  };

  double flops = 0;   ///< Arithmetic by the operator's definition; a multiply-add counts 2.
  double cycles = 0;  ///< A rough time on one core, with operands in cache.
  /// Private to each thread. It must suffice for every box inside the given one, and for the same extents
  /// anywhere else in the tensor.
  int64_t scratch_bytes = 0;
  /// Axes along which to cut, the best first. If empty, any axis will do, the outermost in memory first.
  SmallVector<Split, 4> splits;
};

/// The part of the `reduce` axes that one call covers, when the planner feeds a reduction tile by tile.
/// Between calls the running state lives in the outputs.
struct Part {
  BoxSpan box;   ///< Over the first input. Only its `reduce` axes matter.
  int64_t seen;  ///< Elements already reduced into each output element. With 0, begin.
  bool last;     ///< Finish: turn the state into the result.
};

/// One call of a kernel, on one thread.
struct Call : Operands {
  BoxSpan box;                 ///< The region of the first output to compute. Never empty.
  std::byte* scratch;          ///< Aligned, uninitialised, of `Work::scratch_bytes`.
  const Part* part = nullptr;  ///< Null when the whole of each `reduce` axis is there.
};

/// What an operator may know, and use, when it packs its weights.
struct Packing {
  std::span<const Tensor> constants;  ///< By input; false if not constant. Any strides; maybe unaligned.
  /// The arithmetic of each output element must not depend on the box that it is computed in.
  bool deterministic;
  /// Runs `task(index)` for each index below `count`, on all threads.
  FunctionRef<void(int64_t count, FunctionRef<void(int64_t)> task)> parallel_for;
};

struct Packed {
  std::uint32_t inputs = 0;  ///< A bit for each input that the kernel no longer needs.
  int64_t bytes = 0;         ///< The size of the packed forms.
};

/// An operator with a kernel that computes any region of its output.
class KernelOperator : public PlannedOperator {
 public:
  /// Decides on packed forms of constant inputs, without reading their elements. Called at most once,
  /// before the methods below. If it is never called, as when constants are folded, `run` must still work.
  virtual Packed choose_packing(const Packing& /*packing*/) { return {}; }
  /// Makes those forms. A model that is only planned, not run, skips this.
  virtual void pack(const Packing& /*packing*/) {}

  virtual Layout layout(const Operands& /*operands*/) const { return {}; }

  /// By default: about a cycle an element, and no scratch. Called often, so it must be quick.
  virtual Work work(const Operands& operands, BoxSpan box) const;

  /// Writes all of `call.box` and nothing else, and reads only what the axis map declares. Inputs may be
  /// empty. It does not allocate. For bad data, such as an index out of range, it throws InputError.
  virtual void run(const Call& call) const = 0;
};

/// Runs a node's subgraphs for a DynamicOperator.
class Subgraphs {
 public:
  /// The arguments, captures included, must fit the types last given to `Inference::infer_subgraph`.
  virtual std::vector<Data> call(size_t index, std::span<const Data> arguments) = 0;

 protected:
  ~Subgraphs() = default;
};

/// Tensors are aligned and row-major, in and out. Outputs may share the inputs' storage, which nobody
/// changes. Inputs that inference consumed are still given; captured constants are not.
struct DynamicCall {
  std::span<const Data> inputs;
  std::span<Data> outputs;
  DimSpan params;
  Subgraphs& subgraphs;
};

/// An operator whose result's size shows only by running it, or that handles more than tensors. It ends a
/// segment of the plan and allocates its own outputs, from which its `new_size` symbols are read.
class DynamicOperator : public Operator {
 public:
  virtual void run(const DynamicCall& call) const = 0;
};

}  // namespace lamina::ops
