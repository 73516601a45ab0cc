#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/axis_order.h"

namespace lamina {

/// The usual block of channels (C0) for elements of `bits` bits: 16, but 32 for 8 bits and 64 for 4.
int64_t default_block(int64_t bits);

/// How the elements of a tensor of one rank lie in memory, as data: each stored axis is a part of a logical
/// axis, or several parts merged. The stored tensor is row-major, and what no element fills is zero.
///
/// Logical shapes are in ONNX's order: N, C, then the spatial axes, for weights too. Boxes are half-open.
/// Whatever does not suit the format throws InputError.
class StorageFormat {
 public:
  struct Part {
    enum class Kind : std::uint8_t {
      whole,  ///< The index itself.
      outer,  ///< The index divided by `block`.
      inner,  ///< The remainder.
    };

    int axis = 0;  ///< A logical axis, or `rank()` for the bundles: see `bundle`.
    Kind kind = Kind::whole;
    int64_t block = 1;

    bool operator==(const Part&) const = default;
  };
  /// Outermost first.
  using StoredAxis = std::vector<Part>;

  /// ND, for a scalar.
  StorageFormat() = default;

  /// `block` is C0, and 0 means 16. `groups` is that of the convolution whose weights these are.
  /// A format that has no use for one of them ignores it.
  static StorageFormat named(std::string_view name, int rank, int64_t block = 0, int64_t groups = 1);
  static StorageFormat permuted(const AxisOrder& order);

  static std::vector<std::string> names();
  /// Whether `named` accepts the rank. An unknown name throws.
  static bool takes_rank(std::string_view name, int rank);
  /// The logical rank of a stored tensor of `stored_rank` axes, where the name and that decide it.
  static std::optional<int> logical_rank(std::string_view name, int stored_rank);

  const std::string& name() const { return name_; }
  int rank() const { return rank_; }
  /// C0, or 0 for a format that has none.
  int64_t block() const { return block_; }
  int64_t groups() const { return groups_; }
  const std::vector<StoredAxis>& axes() const { return axes_; }

  /// The logical axis of each stored one; nothing if an axis is blocked.
  std::optional<AxisOrder> permutation() const;
  /// The stored axes that hold a part of a logical axis, the outer part first.
  SmallVector<int, 2> stored_axes(int logical_axis) const;

  /// Weights in groups are stored in bundles of this many groups, each a block-diagonal matrix. The parts
  /// then divide `bundled_shape`: the N and C of one bundle, the other axes, and the number of bundles.
  int64_t bundle(DimSpan logical) const;
  Dims bundled_shape(DimSpan logical) const;
  Dims stored_shape(DimSpan logical) const;

  /// False where parts are merged, because a logical box is then no box in storage.
  bool maps_slices() const;
  /// The stored box that holds `box`. A range of a blocked axis is widened to whole blocks.
  Box stored_box(DimSpan logical, BoxSpan box) const;
  /// The elements that a stored box holds, without the padding. The box must not cut through a block.
  Box logical_box(DimSpan logical, BoxSpan stored) const;

  bool operator==(const StorageFormat&) const = default;

 private:
  void check_shape(DimSpan logical) const;
  void check_box(DimSpan shape, BoxSpan box) const;

  std::string name_ = "ND";
  int rank_ = 0;
  int64_t block_ = 0;
  int64_t groups_ = 1;
  std::vector<StoredAxis> axes_;
};

/// The size of a part of an axis of `size` indices.
int64_t part_size(const StorageFormat::Part& part, int64_t size);

}  // namespace lamina
