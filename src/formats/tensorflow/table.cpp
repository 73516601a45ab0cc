#include "formats/tensorflow/table.h"

#include <array>
#include <bit>
#include <cstring>

#include "formats/wire.h"

namespace lamina::formats::tensorflow {
namespace {

constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr size_t kFooterBytes = 48;
/// Keys share their beginnings, so a small file could otherwise spell out huge ones.
constexpr size_t kLongestKey = 4096;

constexpr auto kCrc32cTable = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit) table[byte] = table[byte] >> 1U ^ (table[byte] & 1U) * 0x82f63b78U;
  }
  return table;
}();

/// CRC-32C, rotated and offset as the format stores it.
std::uint32_t checksum_of(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes)
    crc = kCrc32cTable[(crc ^ static_cast<std::uint8_t>(byte)) & 0xffU] ^ crc >> 8U;
  return std::rotr(~crc, 15) + 0xa282ead8U;
}

std::string_view take(std::string_view& rest, size_t count) {
  if (count > rest.size()) throw WireError("a part of it lies beyond its end");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

size_t take_size(std::string_view& rest) { return static_cast<size_t>(take_varint(rest)); }

std::uint32_t take_word(std::string_view& rest, size_t bytes = sizeof(std::uint32_t)) {
  std::uint32_t word = 0;
  std::memcpy(&word, take(rest, bytes).data(), bytes);
  return word;
}

/// Snappy's format: the size, and then literal bytes and repeats of earlier ones. Old writers use it.
std::string uncompress(std::string_view rest) {
  const size_t size = take_size(rest);
  std::string result;
  while (!rest.empty()) {
    const size_t tag = take_word(rest, 1);
    const size_t kind = tag & 3U;
    const size_t high = tag >> 2U;
    if (kind == 0) {
      result += take(rest, (high < 60 ? high : take_word(rest, high - 59)) + 1);
      continue;
    }
    const size_t distance =
        kind == 1 ? (high >> 3U << 8U) + take_word(rest, 1) : take_word(rest, kind == 2 ? 2 : 4);
    if (distance == 0 || distance > result.size()) throw WireError("a compressed block is malformed");
    for (size_t count = kind == 1 ? (high & 7U) + 4 : high + 1; count > 0; --count)
      result += result[result.size() - distance];
  }
  if (result.size() != size) throw WireError("a compressed block has the wrong size");
  return result;
}

/// The block that a handle, an offset and a size, refers to. It must lie at or after `done`, which it moves
/// on.
std::string read_block(std::string_view contents, std::string_view handle, size_t& done) {
  const size_t offset = take_size(handle);
  if (offset < done) throw WireError("its blocks overlap");
  take(contents, offset);
  const std::string_view block = take(contents, take_size(handle));
  done = offset + block.size();
  const std::uint32_t compression = take_word(contents, 1);
  if (take_word(contents) != checksum_of({block.data(), block.size() + 1}))
    throw WireError("a checksum is wrong");
  if (compression > 1) throw WireError("a block has an unknown compression");
  return compression == 1 ? uncompress(block) : std::string(block);
}

void for_each_entry(std::string_view block, FunctionRef<void(const std::string&, std::string_view)> visit) {
  // A block ends in offsets that speed up a search, and their count.
  constexpr size_t kWord = sizeof(std::uint32_t);
  std::string_view last = block.substr(block.size() - std::min(block.size(), kWord));
  const size_t tail = (size_t{take_word(last)} + 1) * kWord;
  if (tail > block.size()) throw WireError("a block is too short");
  block.remove_suffix(tail);
  for (std::string key; !block.empty();) {
    const size_t shared = take_size(block);
    const size_t added = take_size(block);
    const size_t value_size = take_size(block);
    if (shared > key.size()) throw WireError("a key is malformed");
    key.resize(shared);
    key += take(block, added);
    if (key.size() > kLongestKey) throw WireError("a key is too long");
    visit(key, take(block, value_size));
  }
}

}  // namespace

bool is_table(std::string_view contents) {
  return contents.size() >= kFooterBytes && contents.ends_with(kMagic);
}

Table read_table(std::string_view contents) {
  if (!is_table(contents)) throw WireError("its end is missing");
  std::string_view footer = contents.substr(contents.size() - kFooterBytes);
  // The first handle is that of a block that TensorFlow leaves empty.
  take_size(footer);
  take_size(footer);
  Table table;
  size_t done = 0;
  const std::string handles = read_block(contents, footer, done);
  done = 0;
  for_each_entry(handles, [&](const std::string& /*last_key*/, std::string_view handle) {
    for_each_entry(read_block(contents, handle, done),
                   [&](const std::string& key, std::string_view value) { table.emplace(key, value); });
  });
  return table;
}

}  // namespace lamina::formats::tensorflow
