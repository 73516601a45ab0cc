#include "fuzz/message.h"

#include <algorithm>

namespace lamina::fuzz {
namespace {

constexpr int kDeepest = 40;
constexpr std::uint64_t kLargestTag = 255;

// The library's reader throws, which is too slow for guessing.
bool take_varint(std::string_view& rest, std::uint64_t& number) {
  number = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest.front());
    rest.remove_prefix(1);
    number |= std::uint64_t{byte & 127U} << shift;
    if (byte < 128) return true;
  }
  return false;
}

void fill(Item& item, std::string_view bytes, int depth);

bool take_field(std::string_view& rest, Item& parent, int depth) {
  Item& item = parent.items.emplace_back();
  if (!take_varint(rest, item.tag) || item.tag < 8 || item.tag > kLargestTag) return false;
  item.role = (parent.role << 8U | item.tag) & 0xffffffU;
  const std::uint64_t encoding = item.tag % 8;
  if (encoding == 0) {
    item.kind = Item::Kind::integer;
    return take_varint(rest, item.integer);
  }
  std::uint64_t size = 4;
  if ((encoding != 5 && (encoding != 2 || !take_varint(rest, size))) || size > rest.size()) return false;
  if (encoding == 5) {
    item.kind = Item::Kind::real;
    item.bytes = rest.substr(0, size);
  } else {
    fill(item, rest.substr(0, size), depth + 1);
  }
  rest.remove_prefix(size);
  return true;
}

void fill(Item& item, std::string_view bytes, int depth) {
  const bool is_text = std::all_of(bytes.begin(), bytes.end(), [](char c) { return c >= ' ' && c <= '~'; });
  bool is_message = !is_text && depth < kDeepest;
  for (std::string_view rest = bytes; is_message && !rest.empty();)
    is_message = take_field(rest, item, depth);
  if (is_message) return;
  item.kind = is_text ? Item::Kind::text : Item::Kind::blob;
  item.items.clear();
  item.bytes = bytes;
}

}  // namespace

Item decode(std::string_view bytes) {
  Item root;
  fill(root, bytes, 0);
  return root;
}

std::string encode(const Item& message) {
  if (message.kind == Item::Kind::integer) return varint(message.integer);
  std::string bytes = message.bytes;
  for (const Item& item : message.items) {
    const std::string payload = encode(item);
    bytes += varint(item.tag);
    if (item.tag % 8 == 2) bytes += varint(payload.size());
    bytes += payload;
  }
  return bytes;
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7U) bytes += static_cast<char>(number | 128U);
  return bytes + static_cast<char>(number);
}

}  // namespace lamina::fuzz
