#pragma once

#include <map>

#include "fuzz/dice.h"
#include "fuzz/message.h"

namespace lamina::fuzz {

/// Changes a few fields of a protocol buffer and keeps it well-formed: in a model, those are attributes,
/// dims, dtypes, operator names, wiring and constants. It lends each input the fields of earlier ones.
class Mutator {
 public:
  std::string mutate(std::string_view input, std::uint64_t seed);

 private:
  void survey(Item& item);
  void change(Item& item);
  void change_text(Item& item);
  void change_blob(std::string& bytes);
  void change_fields(Item& message);

  Dice dice_{0};
  std::map<Item::Kind, std::vector<Item*>> present_;
  /// Samples of small fields, by role.
  std::map<std::uint32_t, std::vector<Item>> seen_;
};

}  // namespace lamina::fuzz
