#pragma once

#include <unordered_set>

#include "plan/target_inventory.h"
#include "report/json.h"
#include "report/port.h"

namespace lamina::report {

/// The `tensors` and `conversions` of a plan.
class TensorList {
 public:
  explicit TensorList(const plan::Sizing& sizing) : sizing_(sizing) {}

  /// Returns their bytes, as far as they are known. `bounds` may say how large the others can be.
  int64_t add_ports(std::span<const Port> ports, const char* place, const plan::Inventory* bounds);
  /// Returns the name under which it is listed.
  std::string add_item(const plan::Inventory& inventory, const plan::Inventory::Item& item,
                       const char* place);
  void add_conversions(const plan::Inventory& inventory);

  /// Throws InputError if a tensor that should have its exact size is not in the list.
  void move_to(Json& document) &&;

 private:
  Json& add(const std::string& name, Json value);

  const plan::Sizing& sizing_;
  std::vector<std::pair<std::string, Json>> entries_;
  std::unordered_set<std::string> names_;  ///< As JSON spells them.
  Json conversions_ = Json::array();
};

}  // namespace lamina::report
