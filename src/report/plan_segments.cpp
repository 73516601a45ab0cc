#include "report/plan_segments.h"

namespace lamina::report {

Json segment_json(const plan::Inventory& inventory, std::span<const std::string> keys, Json steps,
                  int64_t held_bytes) {
  std::vector<Json> users(inventory.buffers.size(), Json::array());
  for (size_t id = 0; id < inventory.items.size(); ++id) {
    const plan::Inventory::Item& item = inventory.items[id];
    if (item.role == plan::Inventory::Role::arena && item.buffer != plan::kNone)
      users[item.buffer].push_back(keys[id]);
  }
  const int64_t last_step = std::max<int64_t>(std::ssize(steps) - 1, 0);
  Json buffers = Json::array();
  for (size_t index = 0; index < users.size(); ++index) {
    const plan::Buffer& buffer = inventory.buffers[index];
    if (buffer.bytes == 0) continue;
    buffers.push_back({{"offset", buffer.offset},
                       {"bytes", buffer.bytes},
                       {"first", std::clamp<int64_t>(buffer.first, 0, last_step)},
                       {"last", std::clamp<int64_t>(buffer.last, 0, last_step)},
                       {"tensors", std::move(users[index])}});
  }
  return {{"arena_bytes", inventory.arena_bytes},
          {"held_bytes", held_bytes},
          {"steps", std::move(steps)},
          {"buffers", std::move(buffers)}};
}

}  // namespace lamina::report
