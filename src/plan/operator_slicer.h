#pragma once

#include "plan/operator_axes.h"

namespace lamina::plan {

/// Says how one operator can be cut into pieces, and what each piece reads. It runs nothing.
class OperatorSlicer {
 public:
  struct Operand {
    std::string name;
    DType dtype = DType::undefined;  ///< `undefined` if it is absent.
    Dims shape;
  };
  /// How far a piece's window reaches beyond the ends of an input's axis.
  struct Padding {
    int64_t before = 0;
    int64_t after = 0;
  };
  struct InputSlice {
    Box box;                       ///< 0:0 on every axis, if nothing is read.
    SmallVector<Padding> padding;  ///< By axis.
    bool is_read = false;
  };

  /// `graph` is the operator, or the nodes that the importer made of it. `inputs` and `outputs` are its
  /// operands in order, with kNoValue for absent ones. An input has a declared shape of numbers, or is a
  /// constant. Throws UnsupportedError if a size depends on data.
  OperatorSlicer(Graph graph, std::span<const ValueId> inputs, std::span<const ValueId> outputs);

  const std::vector<Operand>& inputs() const { return inputs_; }
  const std::vector<Operand>& outputs() const { return outputs_; }
  const std::vector<SplitAxis>& axes() const { return axes_; }

  /// By input. `wanted` has a box for each output, or nothing for one that is not needed. Throws InputError
  /// unless each lies within its output.
  std::vector<InputSlice> input_slices(std::span<const std::optional<Box>> wanted) const;

 private:
  void make_whole_flow(std::span<const int> input_places, std::span<const int> output_places);
  void check(std::span<const std::optional<Box>> wanted) const;

  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  compile::Program program_;
  Flow flow_;
  // By operand.
  std::vector<TensorId> input_tensors_;
  std::vector<TensorId> output_tensors_;
  std::vector<bool> is_parameter_;  ///< Its values decide shapes or the like, so each piece needs all of it.
  std::vector<SplitAxis> axes_;
};

/// The stored box that holds a logical one. Where a format maps no slices, that exists only for all of the
/// tensor.
std::optional<Box> stored_region(const StorageFormat& format, DimSpan shape, BoxSpan box);
/// The other way, with the same exception. Throws InputError.
Box logical_region(const StorageFormat& format, DimSpan shape, BoxSpan stored);

}  // namespace lamina::plan
