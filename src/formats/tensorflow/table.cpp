#include "formats/tensorflow/table.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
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

std::uint32_t take_word(std::string_view& rest) {
  std::uint32_t word = 0;
  std::memcpy(&word, take(rest, sizeof word).data(), sizeof word);
  return word;
}

/// The block that a handle, an offset and a size, refers to.
std::string_view block_at(std::string_view contents, std::string_view handle) {
  take(contents, take_size(handle));
  const std::string_view block = take(contents, take_size(handle));
  const bool is_compressed = take(contents, 1)[0] != 0;
  if (take_word(contents) != checksum_of({block.data(), block.size() + 1}))
    throw WireError("a checksum is wrong");
  if (is_compressed)
    throw UnsupportedError(
        "the checkpoint's index is compressed; load and save the model again in TensorFlow");
  return block;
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
  const char* done = contents.data();
  for_each_entry(block_at(contents, footer), [&](const std::string& /*last_key*/, std::string_view handle) {
    const std::string_view block = block_at(contents, handle);
    if (block.data() < done) throw WireError("its blocks overlap");
    done = block.data() + block.size();
    for_each_entry(block, [&](const std::string& key, std::string_view value) { table.emplace(key, value); });
  });
  return table;
}

}  // namespace lamina::formats::tensorflow
