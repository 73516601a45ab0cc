#include "formats/wire.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"

namespace lamina::formats {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are used as they lie in the file");

Field next_field(protozero::pbf_reader& reader) {
  const std::uint32_t number = reader.tag();
  const auto encoding = static_cast<Field::Encoding>(reader.wire_type());
  if (encoding == Field::Encoding::delimited) {
    const protozero::data_view view = reader.get_view();
    return {number, encoding, {view.data(), view.size()}};
  }
  const protozero::data_view rest = reader.data();
  reader.skip();
  return {number, encoding, {rest.data(), rest.size() - reader.length()}};
}

}  // namespace

std::string_view Field::expect(Encoding encoding) const {
  if (encoding_ != encoding) fail<WireError>("field {} has the wrong type", number_);
  return payload_;
}

std::int64_t Field::integer() const {
  std::string_view encoded = expect(Encoding::varint);
  return take_varint(encoded);
}

float Field::real() const {
  float value = 0;
  std::memcpy(&value, expect(Encoding::fixed32).data(), sizeof value);
  return value;
}

std::string_view Field::bytes() const { return expect(Encoding::delimited); }

std::string_view Field::items(Encoding item) const {
  return encoding_ == Encoding::delimited ? payload_ : expect(item);
}

void Field::append_to(std::vector<std::int64_t>& list) const {
  for (std::string_view rest = items(Encoding::varint); !rest.empty();) list.push_back(take_varint(rest));
}

void Field::append_to(std::vector<float>& list) const {
  std::string_view rest = items(Encoding::fixed32);
  if (rest.size() % sizeof(float) != 0) fail<WireError>("field {} ends inside a number", number_);
  for (; !rest.empty(); rest.remove_prefix(sizeof(float))) {
    std::memcpy(&list.emplace_back(), rest.data(), sizeof(float));
  }
}

void for_each_field(std::string_view message, FunctionRef<void(const Field&)> visit) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    while (reader.next()) visit(next_field(reader));
  } catch (const protozero::end_of_buffer_exception&) {
    throw WireError("it ends in the middle of a field");
  } catch (const protozero::exception&) {
    throw WireError("it is not a protocol buffer");
  }
}

std::int64_t take_varint(std::string_view& bytes) {
  try {
    const char* next = bytes.data();
    const std::uint64_t value = protozero::decode_varint(&next, next + bytes.size());
    bytes.remove_prefix(static_cast<size_t>(next - bytes.data()));
    return static_cast<std::int64_t>(value);
  } catch (const protozero::exception&) {
    throw WireError("it has a malformed number");
  }
}

}  // namespace lamina::formats
