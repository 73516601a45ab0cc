#pragma once

// What a call stores, and the room that this takes on a target.

#include <set>

#include "graph/storage_format.h"
#include "plan/forecast.h"
#include "plan/target.h"

namespace lamina::plan {

/// A target, with the tensors that it must neither round up nor pad.
struct Sizing {
  /// `shape` is the stored one.
  int64_t bytes(const std::string& name, DType dtype, DimSpan shape) const;

  Target target;
  std::set<std::string, std::less<>> exact;
};

/// The tensors of a run of nodes, and the steps that read and write them.
struct Inventory {
  enum class Role : std::uint8_t { input, output, weight, arena, view, unused };

  struct Item {
    std::string name;
    DType dtype = DType::undefined;
    Role role = Role::unused;
    std::optional<Dims> shape;  ///< Absent if it has no bound, or is no tensor.
    bool is_bound = false;      ///< `shape` is the most that each dim can be.
    sym::Range elements;        ///< With `is_bound`: dims need not all be at their most together.
    Dims room;                  ///< The extents that are stored at one time.
    StorageFormat format;
    int root = kNone;  ///< For a view: the item that has the storage.
    int buffer = kNone;
    // Set by `store_on_target`.
    Dims stored_shape;
    int64_t bytes = 0;
  };
  struct Operand {
    int item = kNone;
    Dims room;       ///< The largest extents that one launch touches.
    Dims root_room;  ///< For a view: the same, of its root.
  };
  struct Step {
    std::string op;  ///< As in ONNX, or one of Lamina's own.
    std::string label;
    std::vector<Operand> inputs;
    std::vector<Operand> outputs;
  };
  struct Conversion {
    std::string tensor;
    std::string from;
    std::string to;
    std::string node;
  };

  std::vector<Item> items;
  std::vector<Step> steps;
  /// Their lifetimes index `steps`. One that no item uses is scratch space of Lamina's kernels.
  std::vector<Buffer> buffers;
  // Set by `store_on_target`.
  std::vector<Conversion> conversions;
  int64_t arena_bytes = 0;
  int64_t peak_bytes = 0;
};

/// The operator of a step that only moves a tensor to other storage.
inline constexpr std::string_view kCopyStep = "lamina.Copy";

/// Item i is tensor i of the schedule's flow. Finding the operands' room walks every tile, so it is left
/// out unless the target has formats of its own.
Inventory schedule_inventory(const Schedule& schedule, const Target& target);

/// An inventory that holds for every valid size within `bounds`: each tensor of the source graph is stored
/// whole and apart, at the most that each of its dims can be. Throws InputError if an input dim has no bound.
Inventory bounded_inventory(Graph graph, const compile::DimBounds& bounds);

/// Chooses formats, adds the conversions between them, sizes every item, and places the buffers.
void store_on_target(Inventory& inventory, const Sizing& sizing);

}  // namespace lamina::plan
