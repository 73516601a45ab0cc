#pragma once

#include <unordered_set>

#include "ops/operator.h"

namespace lamina::plan {

/// Keeps one copy of each axis map. A map is large, and a model has few that differ.
class MapTable {
 public:
  /// The result lives as long as the table.
  const ops::AxisMap* map_of(const ops::PlannedOperator& op, const ops::Operands& operands);

 private:
  struct Entry {
    /// The numbers of inputs and outputs, and the axes that are kept whole.
    struct Outline {
      size_t inputs;
      size_t outputs;
      std::uint32_t whole_axes;
      bool operator==(const Outline&) const = default;
    };

    /// Not an aggregate, whose initialisation would clear all of the map's inline storage.
    explicit Entry(const ops::Operands& operands)
        : outline{operands.inputs.size(), operands.outputs.size(), 0}, map(operands) {}

    Outline outline;
    ops::AxisMap map;

    size_t list_count() const { return outline.inputs + outline.outputs - 1; }
    std::span<const ops::AxisUse> list(size_t index) const {
      return index < outline.inputs ? map.input(index) : map.output(index - outline.inputs + 1);
    }
    size_t hash() const;
    bool operator==(const Entry& other) const;
  };
  struct Hash {
    size_t operator()(const Entry& entry) const { return entry.hash(); }
  };

  std::unordered_set<Entry, Hash> entries_;
};

}  // namespace lamina::plan
