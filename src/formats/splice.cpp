#include "formats/splice.h"

#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>

#include "formats/wire.h"

namespace lamina::formats {
namespace {

/// Shorter parts are copied, so that a file is not written a few bytes at a time.
constexpr size_t kShortestBorrowed = 4096;

}  // namespace

void Splice::copy(std::string_view bytes) {
  if (pieces_.empty()) pieces_.emplace_back();
  pieces_.back().then += bytes;
  size_ += bytes.size();
}

void Splice::keep(std::string_view source) {
  if (source.size() < kShortestBorrowed) return copy(source);
  pieces_.push_back({source, {}});
  size_ += source.size();
}

void Splice::add_header(std::uint32_t number, size_t length) {
  std::string header;
  protozero::add_varint_to_buffer(&header,
                                  number << 3U | static_cast<std::uint32_t>(Field::Encoding::delimited));
  protozero::add_varint_to_buffer(&header, length);
  copy(header);
}

void Splice::add_bytes(std::uint32_t number, std::string_view payload) {
  add_header(number, payload.size());
  copy(payload);
}

void Splice::add_message(std::uint32_t number, Splice message) {
  add_header(number, message.size_);
  for (Piece& piece : message.pieces_) {
    if (piece.source.empty()) {
      pieces_.back().then += piece.then;
    } else {
      pieces_.push_back(std::move(piece));
    }
  }
  size_ += message.size_;
}

std::vector<std::string_view> Splice::pieces() const {
  std::vector<std::string_view> views;
  for (const Piece& piece : pieces_) views.insert(views.end(), {piece.source, piece.then});
  return views;
}

void for_each_raw_field(std::string_view message, FunctionRef<void(const RawField&)> visit) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    for (size_t begin = 0; reader.next();) {
      RawField field{reader.tag(), {}, {}};
      if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
        const protozero::data_view view = reader.get_view();
        field.payload = {view.data(), view.size()};
      } else {
        reader.skip();
      }
      field.whole = message.substr(begin, message.size() - reader.length() - begin);
      begin += field.whole.size();
      visit(field);
    }
  } catch (const protozero::exception&) {
    throw WireError("a part of the model is not a protocol buffer");
  }
}

}  // namespace lamina::formats
