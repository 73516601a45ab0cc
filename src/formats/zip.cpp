#include "formats/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "lamina/tensor.hpp"

// Offsets are those of PKWARE's APPNOTE.TXT.

namespace lamina::formats {
namespace {

using std::uint64_t;

constexpr std::string_view kLocalHeader = "PK\x03\x04";
constexpr std::string_view kCentralHeader = "PK\x01\x02";
constexpr std::string_view kEnd = "PK\x05\x06";
constexpr std::string_view kEnd64Locator = "PK\x06\x07";
constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;
/// Deflate cannot shrink anything further, so a larger claim gets no memory.
constexpr uint64_t kMaxRatio = 1032;

[[noreturn]] void fail_damaged() { fail<InputError>("the archive is truncated or damaged"); }

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t count) {
  if (offset > bytes.size() || count > bytes.size() - offset) fail_damaged();
  return bytes.substr(offset, count);
}

uint64_t number(std::string_view bytes, uint64_t offset, size_t width) {
  uint64_t value = 0;
  part(bytes, offset, width).copy(reinterpret_cast<char*>(&value), width);
  return value;
}

struct Directory {
  std::string_view entries;
  uint64_t count;
};

Directory central_directory(std::string_view archive) {
  // Only a comment, of at most 65535 bytes, follows the end record.
  constexpr size_t kEndSize = 22;
  constexpr size_t kLocatorSize = 20;
  if (archive.size() < kEndSize) fail_damaged();
  const size_t tail = archive.size() - std::min(archive.size(), kEndSize + UINT16_MAX);
  const size_t found = archive.substr(tail).rfind(kEnd, archive.size() - tail - kEndSize);
  if (found == std::string_view::npos) fail_damaged();
  const size_t end = tail + found;
  if (end < kLocatorSize || !archive.substr(end - kLocatorSize).starts_with(kEnd64Locator)) {
    return {part(archive, number(archive, end + 16, 4), number(archive, end + 12, 4)),
            number(archive, end + 10, 2)};
  }
  const std::string_view end64 = part(archive, number(archive, end - kLocatorSize + 8, 8), 56);
  return {part(archive, number(end64, 48, 8), number(end64, 40, 8)), number(end64, 32, 8)};
}

struct Member {
  std::string_view name;
  bool is_encrypted;
  uint64_t method;
  uint64_t checksum;
  uint64_t packed_size;
  uint64_t size;
  uint64_t offset;
};

/// A number that does not fit in its 32 bits is in the extra field with id 1.
void read_wide_numbers(std::string_view extra, Member& member) {
  while (extra.size() >= 4) {
    const std::string_view field = part(extra, 4, number(extra, 2, 2));
    if (number(extra, 0, 2) == 1) {
      uint64_t next = 0;
      for (uint64_t* value : {&member.size, &member.packed_size, &member.offset}) {
        if (*value == UINT32_MAX) *value = number(field, 8 * next++, 8);
      }
    }
    extra.remove_prefix(4 + field.size());
  }
}

Member take_member(std::string_view& directory) {
  if (!directory.starts_with(kCentralHeader)) fail_damaged();
  const std::string_view name = part(directory, 46, number(directory, 28, 2));
  const std::string_view extra = part(directory, 46 + name.size(), number(directory, 30, 2));
  const std::string_view comment = part(directory, 46 + name.size() + extra.size(), number(directory, 32, 2));
  Member member{.name = name,
                .is_encrypted = (number(directory, 8, 2) & 1) != 0,
                .method = number(directory, 10, 2),
                .checksum = number(directory, 16, 4),
                .packed_size = number(directory, 20, 4),
                .size = number(directory, 24, 4),
                .offset = number(directory, 42, 4)};
  read_wide_numbers(extra, member);
  directory.remove_prefix(46 + name.size() + extra.size() + comment.size());
  return member;
}

Bytes inflated(std::string_view packed, uint64_t size) {
  if (size / kMaxRatio > packed.size()) fail_damaged();
  const Tensor buffer(DType::uint8, {static_cast<std::int64_t>(size) + 1});
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = buffer.data<Bytef>();
  int status = Z_OK;
  while (status == Z_OK) {
    // zlib counts what is left in 32 bits.
    stream.avail_in = static_cast<uInt>(std::min<uint64_t>(packed.size() - stream.total_in, UINT_MAX));
    stream.avail_out = static_cast<uInt>(std::min<uint64_t>(size + 1 - stream.total_out, UINT_MAX));
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool is_whole = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  if (!is_whole) fail_damaged();
  return {{buffer.data<char>(), size}, buffer.owner()};
}

Bytes contents_of(const Bytes& archive, const Member& member) {
  if (member.is_encrypted) fail<InputError>("it is encrypted");
  if (member.method != kStored && member.method != kDeflated) {
    fail<InputError>("its compression method {} is not supported; use numpy.savez or numpy.savez_compressed",
                     member.method);
  }
  const std::string_view header = part(archive.view, member.offset, 30);
  if (!header.starts_with(kLocalHeader)) fail_damaged();
  const uint64_t start = member.offset + header.size() + number(header, 26, 2) + number(header, 28, 2);
  const std::string_view packed = part(archive.view, start, member.packed_size);
  Bytes contents = member.method == kStored ? Bytes{packed, archive.owner} : inflated(packed, member.size);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(contents.view.data()), contents.view.size()) !=
      member.checksum) {
    fail<InputError>("it is damaged: its checksum is wrong");
  }
  return contents;
}

}  // namespace

bool is_zip(std::string_view contents) {
  return contents.starts_with(kLocalHeader) || contents.starts_with(kEnd);
}

void for_each_zip_member(const Bytes& archive, FunctionRef<void(std::string_view, const Bytes&)> visit) {
  Directory directory = central_directory(archive.view);
  for (; directory.count > 0; --directory.count) {
    const Member member = take_member(directory.entries);
    try {
      const bool is_folder = member.name.ends_with('/') && member.size == 0;
      if (!is_folder) visit(member.name, contents_of(archive, member));
    } catch (const Error&) {
      rethrow_with_context(text("'{}'", member.name));
    }
  }
  if (!directory.entries.empty()) fail_damaged();
}

}  // namespace lamina::formats
