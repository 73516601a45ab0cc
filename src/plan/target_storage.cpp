// Formats, sizes and offsets on a target.

#include "base/dtype.h"
#include "base/memory.h"
#include "plan/target_inventory.h"

namespace lamina::plan {
namespace {

using Item = Inventory::Item;
using Operand = Inventory::Operand;
using Role = Inventory::Role;
using Step = Inventory::Step;

/// Lamina's Conv, ConvTranspose and MatMul, which also add a tensor of the result's shape.
constexpr std::string_view kFused = "lamina.Fused";
constexpr size_t kAddend = 3;

int rank_of(const Item& item) { return static_cast<int>(item.room.size()); }
StorageFormat plain_format(const Item& item) { return order_format(row_major_order(rank_of(item))); }

/// ND and NCHW differ only in name.
bool is_same_storage(const StorageFormat& a, const StorageFormat& b) {
  return a.axes() == b.axes() && a.groups() == b.groups();
}

class FormatChooser {
 public:
  FormatChooser(Inventory& inventory, const Target& target) : inventory_(inventory), target_(target) {}

  void run() {
    for (Item& item : inventory_.items) item.format = plain_format(item);
    serve_first_readers();
    for (const Step& step : inventory_.steps) {
      converted_.clear();
      if (step.op == kCopyStep) {
        copy(step);
      } else {
        compute(step);
      }
      ++position_;
    }
  }

 private:
  const Item& item(const Operand& operand) const { return inventory_.items[operand.item]; }

  /// The format that the profile lists for an operand.
  StorageFormat listed(const Step& step, bool is_output, size_t index) const {
    const Item& tensor = item(is_output ? step.outputs[index] : step.inputs[index]);
    std::string_view op = step.op;
    if (op.starts_with(kFused)) {
      op.remove_prefix(kFused.size());
      if (!is_output && index == kAddend) return listed(step, true, 0);
    }
    const int64_t groups = !is_output && index == 1 ? groups_of(op, step) : 1;
    return target_.format_of(op, is_output, index, target_.bits_of(tensor.dtype), rank_of(tensor), groups);
  }

  /// Weights have the channels of one group on axis 1.
  int64_t groups_of(std::string_view op, const Step& step) const {
    if (op != "Conv" && op != "ConvTranspose") return 1;
    const Operand& image = op == "Conv" ? step.inputs[0] : step.outputs[0];
    const int64_t channels = item(step.inputs[1]).shape.value()[1];
    if (image.item == kNone || channels == 0) return 1;
    const int64_t groups = std::max<int64_t>(item(image).shape.value()[1] / channels, 1);
    if (groups > 1 && item(step.inputs[1]).is_bound)
      fail<UnsupportedError>("{}: weights in groups have no upper bound here, unless their shape is fixed",
                             step.label);
    return groups;
  }

  /// A weight, or the result of a copy, can be stored however it is wanted.
  void serve_first_readers() {
    std::vector<bool> is_free;
    for (const Item& tensor : inventory_.items) is_free.push_back(tensor.role == Role::weight);
    for (const Step& step : inventory_.steps) {
      for (size_t index = 0; index < step.inputs.size(); ++index) {
        const int id = step.inputs[index].item;
        if (id == kNone || !is_free[id]) continue;
        inventory_.items[id].format = listed(step, false, index);
        is_free[id] = false;
      }
      if (step.op == kCopyStep) is_free[step.outputs[0].item] = item(step.outputs[0]).role == Role::arena;
    }
  }

  void copy(const Step& step) {
    const Item source = item(step.inputs[0]);
    if (source.role == Role::view) read(step, step.inputs[0], source.format);
    const StorageFormat& format = item(step.outputs[0]).format;
    if (!is_same_storage(source.format, format))
      inventory_.conversions.push_back({source.name, source.format.name(), format.name(), step.label});
  }

  void compute(const Step& step) {
    const int leader = leader_of(step);
    const auto wanted = [&](bool is_output, size_t index) {
      const Item& tensor = item(is_output ? step.outputs[index] : step.inputs[index]);
      const bool follows = leader != kNone && tensor.shape == inventory_.items[leader].shape;
      return follows ? inventory_.items[leader].format : listed(step, is_output, index);
    };
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      if (step.inputs[index].item != kNone) read(step, step.inputs[index], wanted(false, index));
    }
    for (size_t index = 0; index < step.outputs.size(); ++index) {
      const Operand& output = step.outputs[index];
      if (output.item == kNone) continue;
      const StorageFormat format = wanted(true, index);
      if (item(output).role == Role::arena) {
        inventory_.items[output.item].format = format;
      } else if (item(output).role == Role::output) {
        convert(step, output.item, output.room, format, true);
      }
    }
  }

  /// For an operator that takes any format: the input whose format it works in.
  int leader_of(const Step& step) const {
    const std::vector<std::string>& names = target_.any_format;
    if (step.outputs[0].item == kNone || std::find(names.begin(), names.end(), step.op) == names.end())
      return kNone;
    for (const Operand& input : step.inputs) {
      if (input.item != kNone && item(input).role == Role::arena &&
          item(input).shape == item(step.outputs[0]).shape)
        return input.item;
    }
    return kNone;
  }

  /// A view has a meaning only on row-major storage.
  void read(const Step& step, const Operand& operand, const StorageFormat& format) {
    const int root = item(operand).role == Role::view ? item(operand).root : operand.item;
    if (inventory_.items[root].role == Role::weight) return;
    if (root != operand.item)
      convert(step, root, operand.root_room, plain_format(inventory_.items[root]), false);
    convert(step, operand.item, operand.room, format, false);
  }

  /// Gives the step a copy of a tensor in `format`, which lives only while the step runs.
  void convert(const Step& step, int id, const Dims& room, const StorageFormat& format, bool is_output) {
    Item copy = inventory_.items[id];
    // An operand that no launch reads has no room.
    if (is_same_storage(copy.format, format) || room.size() != copy.room.size()) return;
    const std::pair<int, StorageFormat> conversion{id, format};
    if (std::find(converted_.begin(), converted_.end(), conversion) != converted_.end()) return;
    converted_.push_back(conversion);
    const std::string& own = copy.format.name();
    inventory_.conversions.push_back(
        {copy.name, is_output ? format.name() : own, is_output ? own : format.name(), step.label});
    copy.role = Role::arena;
    copy.room = room;
    copy.format = format;
    copy.buffer = static_cast<int>(inventory_.buffers.size());
    inventory_.buffers.push_back({0, position_, position_});
    inventory_.items.push_back(std::move(copy));
  }

  Inventory& inventory_;
  const Target& target_;
  Position position_ = 0;
  std::vector<std::pair<int, StorageFormat>> converted_;  ///< For the present step.
};

/// Drops the scratch space, and keeps a result from overwriting an input that lies in another format.
void regroup_buffers(Inventory& inventory) {
  std::vector<Buffer> buffers;
  std::map<std::pair<int, std::string>, int> regrouped;
  for (Item& item : inventory.items) {
    if (item.buffer == kNone) continue;
    const auto [entry, is_new] =
        regrouped.emplace(std::pair(item.buffer, item.format.name()), static_cast<int>(buffers.size()));
    if (is_new) buffers.push_back(inventory.buffers[item.buffer]);
    item.buffer = entry->second;
  }
  inventory.buffers = std::move(buffers);
}

int64_t bytes_of(const Item& item, const Sizing& sizing) {
  const auto sized = [&](DimSpan shape) { return sizing.bytes(item.name, item.dtype, shape); };
  const int64_t bytes = sized(item.stored_shape);
  if (!item.is_bound) return bytes;
  const bool has_fewer = item.format.permutation() && item.elements.max < checked_product(item.room);
  const int64_t most = has_fewer ? sized(Dims{std::max<int64_t>(item.elements.max, 0)}) : bytes;
  // A target may give an empty tensor more room than a small one.
  return item.elements.min > 0 ? most : std::max(most, sized(Dims{0}));
}

/// The arena planner knows one alignment, so it is given sizes in which a `unit` counts as that.
void place_in_units(Inventory& inventory, int64_t unit) {
  std::vector<Buffer> scaled = inventory.buffers;
  for (Buffer& buffer : scaled) buffer.bytes = checked_mul(ceil_div(buffer.bytes, unit), kAlignment);
  const auto in_bytes = [&](int64_t size) { return checked_mul(size / kAlignment, unit); };
  inventory.arena_bytes = in_bytes(place_buffers(scaled));
  inventory.peak_bytes = in_bytes(peak_bytes(scaled));
  for (size_t index = 0; index < scaled.size(); ++index)
    inventory.buffers[index].offset = in_bytes(scaled[index].offset);
}

}  // namespace

int64_t Sizing::bytes(const std::string& name, DType dtype, DimSpan shape) const try {
  return target.tensor_bytes(target.bits_of(dtype), shape, exact.contains(name));
} catch (const Error&) {
  rethrow_with_context(text("tensor '{}' of shape {}", name, list_text(shape)));
}

void store_on_target(Inventory& inventory, const Sizing& sizing) {
  const Target& target = sizing.target;
  if (target.has_formats()) {
    FormatChooser(inventory, target).run();
    regroup_buffers(inventory);
  }
  for (const Item& item : inventory.items) {
    if (item.buffer != kNone) inventory.buffers[item.buffer].bytes = 0;
  }
  // An element lies at a multiple of its size, even on a target that asks for less.
  int64_t unit = target.has_formats() ? target.alignment : std::max<int64_t>(target.alignment, kAlignment);
  for (Item& item : inventory.items) {
    if (!item.shape || item.role == Role::view || item.role == Role::unused) continue;
    item.stored_shape = target.has_formats() ? item.format.stored_shape(item.room) : item.room;
    item.bytes = bytes_of(item, sizing);
    if (item.buffer == kNone) continue;
    int64_t& bytes = inventory.buffers[item.buffer].bytes;
    bytes = std::max(bytes, item.bytes);
    unit = std::max(unit, size_of(item.dtype));
  }
  place_in_units(inventory, unit);
}

}  // namespace lamina::plan
