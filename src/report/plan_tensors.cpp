#include "report/plan_tensors.h"

#include "base/tensor.h"
#include "formats/selection.h"
#include "report/similar_names.h"
#include "report/tensors.h"

namespace lamina::report {
namespace {

using Item = plan::Inventory::Item;

/// An order that has no name of its own is told by `axis_order` alone.
std::string format_name(const StorageFormat& format) {
  static const std::vector<std::string> kNames = StorageFormat::names();
  return std::find(kNames.begin(), kNames.end(), format.name()) != kNames.end() ? format.name() : "ND";
}

Json entry(const Item& item, const char* place, Json offset) {
  const std::optional<AxisOrder> order = item.shape ? item.format.permutation() : std::nullopt;
  return {{"place", place},
          {"dtype", name_of(item.dtype)},
          {"shape", item.shape ? Json(to_vector(*item.shape)) : Json()},
          {"stored_shape", item.shape ? Json(to_vector(item.stored_shape)) : Json()},
          {"bytes", item.shape ? Json(item.bytes) : Json()},
          {"upper_bound", item.is_bound},
          {"format", format_name(item.format)},
          {"axis_order", order ? Json(std::vector<int64_t>(order->begin(), order->end())) : Json()},
          {"offset", std::move(offset)}};
}

}  // namespace

int64_t TensorList::add_ports(std::span<const Port> ports, const char* place, const plan::Inventory* bounds) {
  int64_t total = 0;
  for (const Port& port : ports) {
    Item item{port.name, port.dtype};
    if (port.shape) {
      item.shape = item.stored_shape = extents(port.region);
      item.format = plan::order_format(row_major_order(static_cast<int>(port.region.size())));
      item.bytes = sizing_.bytes(port.name, port.dtype, item.stored_shape);
      total = checked_add(total, item.bytes);
    }
    Json& added = add(port.name, entry(item, place, nullptr));
    if (port.shape || bounds == nullptr) continue;
    for (const Item& bound : bounds->items) {
      if (bound.role == plan::Inventory::Role::output && bound.name == port.name && bound.shape)
        added["max_bytes"] = bound.bytes;
    }
  }
  return total;
}

std::string TensorList::add_item(const plan::Inventory& inventory, const Item& item, const char* place) {
  const bool is_placed = item.buffer != plan::kNone;
  add(item.name, entry(item, place, is_placed ? Json(inventory.buffers[item.buffer].offset) : Json()));
  return entries_.back().first;
}

void TensorList::add_conversions(const plan::Inventory& inventory) {
  for (const auto& [tensor, from, to, node] : inventory.conversions)
    conversions_.push_back({{"tensor", tensor}, {"from", from}, {"to", to}, {"node", node}});
}

void TensorList::move_to(Json& document) && {
  for (const std::string& name : sizing_.exact) {
    if (names_.contains(dump(name)) || names_.contains(dump(formats::other_spelling(name)))) continue;
    std::vector<std::string> stored;
    stored.reserve(entries_.size());
    for (const auto& named : entries_) stored.push_back(named.first);
    const std::vector<std::string> similar = similar_names(name, stored);
    fail<InputError>("'{}' cannot have its exact size, because the plan stores no tensor of that name{}",
                     name, similar.empty() ? "" : "; it does store " + join(similar));
  }
  document["conversions"] = std::move(conversions_);
  Json tensors = object_for(entries_.size());
  for (auto& [name, value] : entries_) append(tensors, name, std::move(value));
  document["tensors"] = std::move(tensors);
}

/// A tensor that is copied, or computed again, is stored several times. Names that are no UTF-8 may also
/// come out alike.
Json& TensorList::add(const std::string& name, Json value) {
  std::string unique = name;
  for (int copy = 2; !names_.insert(dump(unique)).second; ++copy) unique = text("{}#{}", name, copy);
  return entries_.emplace_back(std::move(unique), std::move(value)).second;
}

}  // namespace lamina::report
