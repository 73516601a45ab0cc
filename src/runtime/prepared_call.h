#pragma once

#include "runtime/descriptions.h"
#include "runtime/executable.h"

namespace lamina::runtime {

/// Who asks for a plan. It does not change the plan.
struct Asker {
  const Progress* progress = nullptr;  ///< It may throw to end the planning.
  /// It will take the outputs that have no strides from the heap, so they must fit in memory.
  bool allocates_outputs = false;
};

/// Everything about a call of a model or an operator but its addresses: the C interface's launch.
class PreparedCall : public Cached {
 public:
  /// One for each address of a run.
  struct Input {
    Tensor tensor;       ///< It has no elements, and is false if the input is absent.
    int64_t offset = 0;  ///< In bytes.
    Tensor array;        ///< An integer array's elements. It has no address.
    bool is_read = true;
    DType must_fit = DType::undefined;  ///< For scalars that are converted to an integer type or to bool.
    Box region;
    Interval reach;  ///< The bytes around its address that a run may read.
    /// If its values decide a shape: their record in a key.
    std::vector<int64_t> decided_by;
  };
  struct Output {
    std::string name;
    OutputWish wish;
    std::string format;
    Dims strides;        ///< As the caller gave them.
    int64_t offset = 0;  ///< In elements.

    // Unless the call is data-dependent:
    Tensor tensor;  ///< It has no elements, and is false if the output is not written.
    bool has_distinct_elements = true;
    Box region;
    Interval reach;

    /// A result of this dtype and shape as the caller stores it, without elements.
    Tensor described(DType dtype, DimSpan shape) const;
  };
  /// How the call's inputs become the executable's.
  struct Binding {
    /// Their values are in the key. Those of an operator are compiled into it.
    InputMask deciding = 0;
    bool spreads_lists = false;
    bool is_operator = false;
    /// By input of an operator: the type to which its scalars are converted, or `undefined`.
    std::span<const DType> converted;
  };

  /// An operator's executable is kept alive; a model's must outlive every run.
  PreparedCall(const Executable& executable, const lamina_call& call, Binding binding, Asker asker = {});

  bool is_data_dependent() const { return !plan_; }
  std::span<const Input> inputs() const { return inputs_; }
  std::span<const Output> outputs() const { return outputs_; }
  int64_t arena_bytes() const { return plan_ ? plan_->arena_bytes() : 0; }
  /// The memory that it takes itself.
  size_t bytes() const;

  /// Throws InputError if an address is null or unaligned, if an output overlaps anything, if a value that
  /// decides a shape has changed, or if a scalar does not fit its type.
  void check_inputs(const void* const* inputs) const;
  void check_outputs(const void* const* inputs, void* const* outputs, const std::byte* arena) const;

  /// For a call that is not data-dependent. The arena is aligned. It allocates nothing.
  void run(const void* const* inputs, void* const* outputs, std::byte* arena, Watchers watchers) const;

  /// By input of the executable.
  std::vector<Data> arguments_at(const void* const* inputs) const;
  /// For a call that is data-dependent: what is wished of each output.
  std::vector<Data> run_in_stages(std::vector<Data> arguments, Watchers watchers) const;

 private:
  struct Argument {
    size_t first;  ///< Into `inputs_`.
    size_t count;
    bool is_sequence;
  };

  void read_inputs(const lamina_call& call, Binding binding, std::vector<const void*>& known);
  void add_input(const lamina_tensor& tensor, const void* deciding, std::vector<const void*>& known);
  void read_outputs(const lamina_call& call);
  void plan_whole(const Executable& flavor, std::span<const Data> arguments, Asker asker);

  const Executable& executable_;
  Ref<Executable> kept_;
  std::vector<Argument> arguments_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::optional<plan::Plan> plan_;
  std::vector<size_t> ports_;  ///< The input at each of the plan's input ports.
};

/// Looks a call of a model up in its engine's cache, and plans it if it is not there.
Ref<PreparedCall> prepare_model(const Executable& model, const lamina_call& call, Asker asker);

}  // namespace lamina::runtime
