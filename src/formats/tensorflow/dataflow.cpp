// TensorFlow 1's Switches and Merges, as the If and Loop that wiring.cpp found in them.

#include "base/error.h"
#include "formats/tensorflow/scope.h"

namespace lamina::formats::tensorflow {

Item Scope::group_result(const Vertex& vertex, const Site& site) {
  if (vertex.role == Role::loop_merge) return block_.reach((*variables_)[vertex.member]);
  const Group& group = *vertex.group;
  if (!groups_.contains(&group)) {
    const Nesting nesting(import_, site.label);
    Items items = vertex.role == Role::exit ? import_loop(group, site) : import_branch(group, site);
    groups_[&group] = std::move(items);
  }
  return groups_[&group][vertex.member];
}

Items Scope::import_branch(const Group& group, const Site& site) {
  const Item condition = item(group.region->predicate);
  if (condition.kind != Item::Kind::tensor) fail<ModelError>("{}: its predicate is no bool", site.label);
  const auto import_side = [&](Block& block, size_t side) {
    const auto edge_of = [&](int merge) { return wiring_[merge].inputs[side]; };
    Scope branch(*this, wiring_.region_of(edge_of(group.merges[0])), block, names_);
    Items items;
    for (const int merge : group.merges) items.push_back(branch.item(edge_of(merge)));
    return items;
  };
  const auto cases = static_cast<size_t>(group.region->cases);
  return cases == 0 ? block_.add_branch(site.label, condition.parts[0], import_side)
                    : block_.add_cases(site.label, condition.parts[0], cases, import_side);
}

Items Scope::import_loop(const Group& group, const Site& site) {
  Items entry;
  std::vector<bool> invariant;
  for (const int merge : group.merges) {
    const Vertex& enter = wiring_[wiring_[merge].inputs[0].vertex];
    const Vertex& next = wiring_[wiring_[merge].inputs[1].vertex];
    if (next.region != group.region)
      fail<UnsupportedError>("{}: a trip of its loop may give no next value", site.label);
    const Vertex& source = wiring_[wiring_.origin(next.inputs[0]).vertex];
    invariant.push_back(source.role == Role::loop_switch && source.group == &group &&
                        source.member == std::ssize(entry));
    entry.push_back(item(enter.inputs[0]));
  }
  const auto condition = [&](Block& block, const Items& variables) {
    Scope trip(*this, group.region, block, false);
    trip.variables_ = &variables;
    const Item goes_on = trip.item(group.condition);
    if (goes_on.kind != Item::Kind::tensor)
      fail<ModelError>("{}: the condition of its loop is no bool", site.label);
    return goes_on.parts[0];
  };
  const auto body = [&](Block& block, const Items& variables) {
    Scope trip(*this, group.region, block, names_);
    trip.variables_ = &variables;
    Items next;
    for (const int merge : group.merges) {
      trip.import_with_inputs(wiring_[merge].inputs[0].vertex);  // For its name.
      next.push_back(trip.item(wiring_[merge].inputs[1]));
    }
    return next;
  };
  return block_.add_loop(site.label, entry, invariant, condition, body);
}

}  // namespace lamina::formats::tensorflow
