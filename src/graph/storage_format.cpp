#include "graph/storage_format.h"

#include <bit>
#include <numeric>

#include "base/error.h"

namespace lamina {
namespace {

using Part = StorageFormat::Part;

/// The block of every blocked axis but the one that C0 divides.
constexpr int64_t kFixedBlock = 16;

/// A pattern has one word for each stored axis. N and C are the first two logical axes, D, H and W or M and K
/// the last, and G the bundles of groups. After a letter, 1 means its outer part and 0 its inner. A star
/// stands for the axes that have no letter; as a word of its own, it leaves them apart.
struct Recipe {
  std::string_view name;
  int min_rank;
  int max_rank;
  std::string_view pattern;
  char blocked_by_c0 = 0;
};

constexpr Recipe kRecipes[] = {
    {"ND", 0, kMaxRank, "*"},
    {"NCHW", 4, 4, "N C H W"},
    {"NHWC", 4, 4, "N H W C"},
    {"HWCN", 4, 4, "H W C N"},
    {"CHWN", 4, 4, "C H W N"},
    {"NCDHW", 5, 5, "N C D H W"},
    {"NDHWC", 5, 5, "N D H W C"},
    {"DHWCN", 5, 5, "D H W C N"},
    {"DHWNC", 5, 5, "D H W N C"},
    {"NC1HWC0", 4, 4, "N C1 H W C0", 'C'},
    {"NDC1HWC0", 5, 5, "N D C1 H W C0", 'C'},
    {"FRACTAL_NZ", 2, kMaxRank - 2, "* K1 M1 M0 K0", 'K'},
    {"FRACTAL_Z", 4, 4, "GC1HW N1 N0 C0", 'C'},
    {"FRACTAL_Z", 5, 5, "GDC1HW N1 N0 C0", 'C'},
    {"CHANNELS_LAST", 2, kMaxRank, "N * C"},
    {"PACKED", 2, kMaxRank - 2, "G N1 *C N0"},
    {"PACKED_MATRIX", 2, kMaxRank - 1, "* K1 M K0"},
};

/// The recipe for this rank or null, and the ranks that the name takes.
struct Lookup {
  const Recipe* recipe = nullptr;
  int min_rank = kMaxRank;
  int max_rank = -1;
};

Lookup look_up(std::string_view name, int rank) {
  Lookup found;
  for (const Recipe& recipe : kRecipes) {
    if (recipe.name != name) continue;
    if (rank >= recipe.min_rank && rank <= recipe.max_rank) found.recipe = &recipe;
    found.min_rank = std::min(found.min_rank, recipe.min_rank);
    found.max_rank = std::max(found.max_rank, recipe.max_rank);
  }
  if (found.max_rank < 0)
    fail<InputError>("'{}' is not a storage format; the formats are {}", name, join(StorageFormat::names()));
  return found;
}

/// -1 for a character that names no axis.
int axis_of(char letter, int rank) {
  switch (letter) {
    case 'N': return 0;
    case 'C': return 1;
    case 'D': return rank - 3;
    case 'H':
    case 'M': return rank - 2;
    case 'W':
    case 'K': return rank - 1;
    case 'G': return rank;
    default: return -1;
  }
}

std::vector<StorageFormat::StoredAxis> parse(const Recipe& recipe, int rank, int64_t block) {
  const std::string_view pattern = recipe.pattern;
  std::vector<StorageFormat::StoredAxis> axes(1);
  for (size_t at = 0; at < pattern.size(); ++at) {
    const char letter = pattern[at];
    if (letter == ' ') {
      axes.emplace_back();
    } else if (letter == '0' || letter == '1') {
      Part& part = axes.back().back();
      part.kind = letter == '1' ? Part::Kind::outer : Part::Kind::inner;
      part.block = pattern[at - 1] == recipe.blocked_by_c0 ? block : kFixedBlock;
    } else if (letter != '*') {
      axes.back().push_back({axis_of(letter, rank)});
    } else {
      const bool alone = at + 1 == pattern.size() || pattern[at + 1] == ' ';
      for (int axis = 0; axis < rank; ++axis) {
        if (std::ranges::any_of(pattern, [&](char other) { return axis_of(other, rank) == axis; })) continue;
        axes.back().push_back({axis});
        if (alone) axes.emplace_back();
      }
    }
  }
  std::erase_if(axes, [](const StorageFormat::StoredAxis& axis) { return axis.empty(); });
  return axes;
}

}  // namespace

int64_t default_block(int64_t bits) {
  if (bits < 1 || bits >= 16) return kFixedBlock;
  return 256 / static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(bits)));
}

int64_t part_size(const Part& part, int64_t size) {
  return part.kind == Part::Kind::inner ? part.block : ceil_div(size, part.block);
}

StorageFormat StorageFormat::named(std::string_view name, int rank, int64_t block, int64_t groups) {
  const Lookup found = look_up(name, rank);
  if (found.recipe == nullptr) {
    fail<InputError>("the format {} is for tensors of rank {}{}, not {}", name, found.min_rank,
                     found.max_rank > found.min_rank ? text(" to {}", found.max_rank) : "", rank);
  }
  if (block < 0) fail<InputError>("a block size must be positive, or 0 for the default, not {}", block);
  if (groups < 1) fail<InputError>("the number of groups must be at least 1, not {}", groups);
  StorageFormat format;
  format.name_ = name;
  format.rank_ = rank;
  if (found.recipe->blocked_by_c0 != 0) format.block_ = block == 0 ? kFixedBlock : block;
  if (found.recipe->pattern.starts_with('G')) format.groups_ = groups;
  format.axes_ = parse(*found.recipe, rank, format.block_);
  return format;
}

StorageFormat StorageFormat::permuted(const AxisOrder& order) {
  const int rank = static_cast<int>(order.size());
  const Dims listed(order.begin(), order.end());
  const AxisOrder ascending = row_major_order(rank);
  if (rank > kMaxRank || !std::is_permutation(order.begin(), order.end(), ascending.begin()))
    fail<InputError>("{} is not an order of {} axes", list_text(listed), rank);
  for (const Recipe& recipe : kRecipes) {
    if (rank < recipe.min_rank || rank > recipe.max_rank) continue;
    StorageFormat format = named(recipe.name, rank);
    if (format.permutation() == order) return format;
  }
  StorageFormat format;
  format.name_ = "axes " + list_text(listed);
  format.rank_ = rank;
  for (const int64_t axis : listed) format.axes_.push_back({{static_cast<int>(axis)}});
  return format;
}

std::vector<std::string> StorageFormat::names() {
  std::vector<std::string> result;
  for (const Recipe& recipe : kRecipes) {
    if (result.empty() || result.back() != recipe.name) result.emplace_back(recipe.name);
  }
  return result;
}

bool StorageFormat::takes_rank(std::string_view name, int rank) {
  return look_up(name, rank).recipe != nullptr;
}

std::optional<int> StorageFormat::logical_rank(std::string_view name, int stored_rank) {
  const Lookup ranks = look_up(name, 0);
  std::optional<int> result;
  for (int rank = ranks.min_rank; rank <= ranks.max_rank; ++rank) {
    if (std::ssize(named(name, rank).axes_) != stored_rank) continue;
    if (result) return std::nullopt;
    result = rank;
  }
  return result;
}

std::optional<AxisOrder> StorageFormat::permutation() const {
  AxisOrder order;
  for (const StoredAxis& axis : axes_) {
    if (axis.size() > 1 || axis[0].kind != Part::Kind::whole) return std::nullopt;
    order.push_back(static_cast<std::int8_t>(axis[0].axis));
  }
  return order;
}

SmallVector<int, 2> StorageFormat::stored_axes(int logical_axis) const {
  SmallVector<int, 2> result;
  for (int stored = 0; stored < std::ssize(axes_); ++stored) {
    for (const Part& part : axes_[stored]) {
      if (part.axis == logical_axis) result.push_back(stored);
    }
  }
  return result;
}

int64_t StorageFormat::bundle(DimSpan logical) const {
  check_shape(logical);
  if (groups_ == 1 || block_ == 0) return 1;
  // The fewest groups that fill whole blocks of both N and C.
  const int64_t for_c = block_ / std::gcd(logical[1], block_);
  const int64_t for_n = kFixedBlock / std::gcd(logical[0] / groups_, kFixedBlock);
  return std::min(groups_, checked_mul(for_c / std::gcd(for_c, for_n), for_n));
}

Dims StorageFormat::bundled_shape(DimSpan logical) const {
  const int64_t together = bundle(logical);
  Dims shape(logical);
  if (groups_ > 1) {
    shape[0] = logical[0] / groups_ * together;
    shape[1] = checked_mul(logical[1], together);
  }
  shape.push_back(ceil_div(groups_, together));
  return shape;
}

Dims StorageFormat::stored_shape(DimSpan logical) const {
  const Dims bundled = bundled_shape(logical);
  Dims shape;
  for (const StoredAxis& axis : axes_) {
    Dims sizes;
    for (const Part& part : axis) sizes.push_back(part_size(part, bundled[part.axis]));
    shape.push_back(checked_product(sizes));
  }
  checked_product(shape);
  return shape;
}

bool StorageFormat::maps_slices() const {
  return std::ranges::all_of(
      axes_, [&](const StoredAxis& axis) { return axis.size() == 1 && axis[0].axis < rank_; });
}

Box StorageFormat::stored_box(DimSpan logical, BoxSpan box) const {
  check_shape(logical);
  check_box(logical, box);
  Box stored;
  for (const StoredAxis& axis : axes_) {
    const Part& part = axis[0];
    const Interval range = box[part.axis];
    const int64_t first = range.begin / part.block;
    if (part.kind == Part::Kind::inner) {
      stored.push_back({0, part.block});
    } else {
      stored.push_back({first, range.empty() ? first : ceil_div(range.end, part.block)});
    }
  }
  return stored;
}

Box StorageFormat::logical_box(DimSpan logical, BoxSpan stored) const {
  const Dims shape = stored_shape(logical);
  check_box(shape, stored);
  Box box(logical.size());
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    const Part& part = axes_[axis][0];
    const Interval range = stored[axis];
    const int64_t size = logical[part.axis];
    if (part.kind != Part::Kind::inner) {
      box[part.axis] = {std::min(checked_mul(range.begin, part.block), size),
                        std::min(checked_mul(range.end, part.block), size)};
    } else if (range != Interval{0, part.block}) {
      fail<InputError>("axis {} of {} runs within a block, so a slice must take all of it (0:{}), not {}:{}",
                       axis, name_, part.block, range.begin, range.end);
    }
  }
  return box;
}

void StorageFormat::check_shape(DimSpan logical) const {
  if (std::ssize(logical) != rank_)
    fail<InputError>("this {} format is for rank {}, but the shape is {}", name_, rank_, list_text(logical));
  if (std::ranges::any_of(logical, [](int64_t size) { return size < 0; }))
    fail<InputError>("the shape {} has a negative size", list_text(logical));
  if (groups_ > 1 && logical[0] % groups_ != 0) {
    fail<InputError>("weights of shape {} cannot be stored in {} groups, which must divide the first size",
                     list_text(logical), groups_);
  }
}

void StorageFormat::check_box(DimSpan shape, BoxSpan box) const {
  if (!maps_slices())
    fail<InputError>("the format {} merges axes, so slices have no stored form in it", name_);
  if (box.size() != shape.size())
    fail<InputError>("a slice of shape {} needs {} ranges, not {}", list_text(shape), shape.size(),
                     box.size());
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const Interval range = box[axis];
    if (range.begin < 0 || range.begin > range.end || range.end > shape[axis]) {
      fail<InputError>("the range {}:{} does not lie within axis {} of shape {}", range.begin, range.end,
                       axis, list_text(shape));
    }
  }
}

}  // namespace lamina
