#include "fuzz/mutator.h"

#include <algorithm>

namespace lamina::fuzz {
namespace {

using Kind = Item::Kind;

constexpr size_t kSamplesOfRole = 400;
/// Each kind is chosen as often as it is listed, however many fields have it.
constexpr Kind kKinds[] = {Kind::integer, Kind::integer, Kind::integer, Kind::integer, Kind::real,
                           Kind::blob,    Kind::blob,    Kind::text,    Kind::text,    Kind::message};

}  // namespace

std::string Mutator::mutate(std::string_view input, std::uint64_t seed) {
  dice_ = Dice(seed);
  Item root = decode(input);
  for (bool again = true; again;) {
    present_.clear();
    survey(root);
    Kind kind = dice_.pick(kKinds);
    while (!present_.contains(kind)) kind = dice_.pick(kKinds);
    change(*dice_.pick(present_[kind]));
    again = dice_.one_in(3);
  }
  return encode(root);
}

void Mutator::survey(Item& item) {
  present_[item.kind].push_back(&item);
  for (Item& inner : item.items) survey(inner);
  if (!dice_.one_in(8) || item.items.size() > 8 || item.role < 0x10000) return;
  std::vector<Item>& samples = seen_[item.role];
  (samples.size() < kSamplesOfRole ? samples.emplace_back() : dice_.pick(samples)) = item;
}

void Mutator::change(Item& item) {
  switch (item.kind) {
    case Kind::integer:
      item.integer = dice_.one_in(4) ? item.integer + dice_.below(3) - 1 : dice_.hostile_integer();
      break;
    case Kind::real: item.bytes = bytes_of(dice_.hostile_real()); break;
    case Kind::text: change_text(item); break;
    case Kind::blob: change_blob(item.bytes); break;
    case Kind::message: change_fields(item); break;
  }
}

void Mutator::change_text(Item& item) {
  // A name from this input changes the wiring; one from another, the operator or its mode.
  const std::vector<Item>& samples = seen_[item.role];
  if (!samples.empty() && dice_.one_in(2)) {
    item = dice_.pick(samples);
    return;
  }
  const Item* other = dice_.pick(present_[Kind::text]);
  for (int tries = 0; tries < 8 && other->role != item.role; ++tries)
    other = dice_.pick(present_[Kind::text]);
  item.bytes = dice_.one_in(8) ? std::string() : other->bytes;
}

void Mutator::change_blob(std::string& bytes) {
  // It holds packed varints, or elements of 4 or 8 bytes.
  const int64_t integer = dice_.hostile_integer();
  if (bytes.size() < 4 || dice_.one_in(5)) {
    bytes.replace(dice_.below(bytes.size() + 1), 1, varint(integer));
    return;
  }
  const std::string element = bytes.size() % 8 == 0 && dice_.one_in(2) ? bytes_of(integer)
                              : dice_.one_in(2) ? bytes_of(static_cast<std::int32_t>(integer))
                                                : bytes_of(dice_.hostile_real());
  bytes.replace(dice_.below(bytes.size() / element.size()) * element.size(), element.size(), element);
}

void Mutator::change_fields(Item& message) {
  std::vector<Item>& items = message.items;
  if (items.empty()) return;
  const auto place = items.begin() + dice_.below(items.size());
  // The roles of the fields that such a message has had lie next to each other.
  const std::uint32_t first = message.role << 8U & 0xffffffU;
  std::vector<const Item*> offers = {&*place};
  for (auto role = seen_.lower_bound(first); role != seen_.lower_bound(first + 256); ++role) {
    if (!role->second.empty()) offers.push_back(&dice_.pick(role->second));
  }
  switch (dice_.below(4)) {
    case 0: items.erase(place); break;
    case 1: std::iter_swap(place, items.begin() + dice_.below(items.size())); break;
    case 2: items.insert(place, Item(*place)); break;
    default: items.emplace_back(*dice_.pick(offers));
  }
}

}  // namespace lamina::fuzz
