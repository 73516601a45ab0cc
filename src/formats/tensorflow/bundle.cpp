#include "formats/tensorflow/bundle.h"

#include <bit>
#include <charconv>

#include "base/error.h"
#include "base/tensor.h"
#include "formats/tensorflow/messages.h"
#include "formats/wire.h"
#include "kernels/copy.h"

// Field numbers are those of tensor_bundle.proto and tensor_slice.proto.

namespace lamina::formats::tensorflow {
namespace {

/// One axis of a saved piece. A length of -1 means the whole axis.
struct Extent {
  int64_t start = 0;
  int64_t length = -1;
};
using Piece = std::vector<Extent>;

Piece parse_piece(std::string_view encoded) {
  Piece piece;
  for_each_field(encoded, [&](const Field& axis) {
    Extent& extent = piece.emplace_back();
    for_each_field(axis.bytes(), [&](const Field& field) {
      if (field.number() == 1) extent.start = field.integer();
      if (field.number() == 2) extent.length = field.integer();
    });
  });
  return piece;
}

/// Reads what follows the shape in "6 4 2,3:-".
Piece parse_part(std::string_view part) {
  Piece piece;
  part.remove_prefix(part.rfind(' ') + 1);
  while (!part.empty()) {
    const std::string_view axis = part.substr(0, part.find(':'));
    part.remove_prefix(std::min(axis.size() + 1, part.size()));
    Extent& extent = piece.emplace_back();
    if (axis == "-") continue;
    const char* last = axis.data() + axis.size();
    const char* comma = std::from_chars(axis.data(), last, extent.start).ptr;
    if (comma == last || *comma != ',' || std::from_chars(comma + 1, last, extent.length).ptr != last)
      fail<ModelError>("the saver has the malformed slice '{}'", axis);
  }
  return piece;
}

/// Axes after those of the piece are whole.
Box box_of(const Piece& piece, DimSpan shape) {
  Box box = whole_box(shape);
  for (size_t axis = 0; axis < piece.size(); ++axis) {
    const auto [start, length] = piece[axis];
    if (axis >= shape.size() || start < 0 || length < -1 || length > shape[axis] - start)
      fail<ModelError>("a slice does not fit the shape {} in the checkpoint", list_text(shape));
    if (length >= 0) box[axis] = {start, start + length};
  }
  return box;
}

/// A number such that bytes sort as numbers do: as many leading ones as it has bytes, then the value.
void append_ordered(std::string& key, int64_t value) {
  const auto magnitude = static_cast<std::uint64_t>(value < 0 ? ~value : value);
  const int length = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  for (int index = 0; index < length; ++index) {
    const int shift = std::min(8 * (length - 1 - index), 63);
    const int ones = std::clamp(length - 8 * index, 0, 8);
    key += static_cast<char>((value >> shift) ^ (0xff00 >> ones));
  }
}

/// The key under which a piece of a tensor is saved.
std::string key_of_piece(std::string_view name, const Piece& piece) {
  std::string key(1, '\0');
  for (const char letter : name) {
    key += letter;
    if (letter == '\0' || letter == '\xff') key += static_cast<char>(~letter);
  }
  key += {'\0', '\1'};
  key += piece.empty() ? std::string(1, '\0') : std::string{'\1', static_cast<char>(piece.size())};
  for (const Extent& extent : piece) {
    append_ordered(key, extent.start);
    append_ordered(key, extent.length);
  }
  return key;
}

/// `box` of a tensor of which `stored` is the part `place`.
Tensor part_of(const Tensor& stored, BoxSpan place, BoxSpan box) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < box.size(); ++axis)
    offset += (box[axis].begin - place[axis].begin) * stored.strides()[axis];
  return Tensor::borrow(stored.dtype(), to_vector(extents(box)),
                        stored.data<char>() + offset * size_of(stored.dtype()), stored.strides(),
                        stored.owner());
}

Box common_part(BoxSpan a, BoxSpan b) {
  Box box;
  for (size_t axis = 0; axis < a.size(); ++axis) box.push_back(intersect(a[axis], b[axis]));
  return box;
}

}  // namespace

struct Bundle::Entry {
  int64_t type = 0;
  DType dtype = DType::undefined;
  std::vector<int64_t> shape;
  int64_t shard = 0;
  int64_t offset = 0;
  int64_t size = 0;
  std::vector<Piece> pieces;  ///< If there are any, each has an entry of its own.
};

Bundle::Bundle(ModelPath model_path, std::string prefix)
    : model_path_(std::move(model_path)), prefix_(std::move(prefix)) {
  try {
    table_ = read_table(model_path_.open_data_file(prefix_ + ".index").view);
    if (!table_.contains("")) throw WireError("it has no header");
    for_each_field(table_.at(""), [&](const Field& field) {
      if (field.number() == 1) shard_count_ = field.integer();
      if (field.number() == 2 && field.integer() != 0)
        throw UnsupportedError("the checkpoint is big-endian; save it again on a little-endian machine");
    });
  } catch (const WireError& error) {
    fail<ModelError>(
        "its data file '{}.index' is truncated or damaged: {}; download or export the model again", prefix_,
        error.what());
  }
}

Bundle::Entry Bundle::entry_of(std::string_view key) const try {
  if (!contains(key))
    fail<ModelError>("it is not in '{}.index'; is that the checkpoint of another model?", prefix_);
  Entry entry;
  DeclaredShape shape = std::vector<DeclaredDim>();
  for_each_field(table_.find(key)->second, [&](const Field& field) {
    switch (field.number()) {
      case 1: entry.type = field.integer(); break;
      case 2: shape = parse_shape(field.bytes()); break;
      case 3: entry.shard = field.integer(); break;
      case 4: entry.offset = field.integer(); break;
      case 5: entry.size = field.integer(); break;
      case 7: entry.pieces.push_back(parse_piece(field.bytes())); break;
      default: break;
    }
  });
  if (!shape || shape->size() >= kMaxRank) throw WireError("a tensor has no valid rank");
  for (const DeclaredDim& dim : *shape) entry.shape.push_back(dim.size);
  if (std::ranges::count(entry.shape, -1) > 0 || entry.offset < 0 || entry.size < 0)
    throw WireError("a size is negative");
  if (entry.shard < 0 || entry.shard >= shard_count_) throw WireError("a tensor is in none of the shards");
  entry.dtype = entry.type == kComplex64 ? DType::float32 : dtype_of(entry.type);
  if (entry.type == kComplex64) entry.shape.push_back(2);
  return entry;
} catch (const WireError& error) {
  fail<ModelError>("its data file '{}.index' is damaged: {}", prefix_, error.what());
}

Bytes Bundle::contents_of(const Entry& entry) {
  const std::string name = text("{}.data-{:05}-of-{:05}", prefix_, entry.shard, shard_count_);
  if (!shards_.contains(entry.shard)) shards_.emplace(entry.shard, model_path_.open_data_file(name));
  const Bytes& shard = shards_.at(entry.shard);
  if (entry.size > std::ssize(shard.view) - entry.offset) {
    fail<ModelError>(
        "its data file '{}' is truncated: it has {} bytes, but {} are needed from offset {}; download or "
        "export "
        "the model again",
        name, shard.view.size(), entry.size, entry.offset);
  }
  return {shard.view.substr(static_cast<size_t>(entry.offset), static_cast<size_t>(entry.size)), shard.owner};
}

Tensor Bundle::map_tensor(const Entry& entry) {
  if (byte_size(entry.dtype, entry.shape) != entry.size)
    fail<ModelError>("it has {} bytes in the checkpoint, which do not suit its shape {}", entry.size,
                     list_text(entry.shape));
  const Bytes bytes = contents_of(entry);
  return Tensor::borrow(entry.dtype, entry.shape, bytes.view.data(), {}, bytes.owner);
}

Tensor Bundle::assemble(std::string_view key, const Entry& whole, const Box& box) {
  std::vector<std::pair<Box, Tensor>> parts;
  int64_t covered = 0;
  for (const Piece& piece : whole.pieces) {
    const Box place = box_of(piece, whole.shape);
    Box common = common_part(place, box);
    if (is_empty(common)) continue;
    const Entry entry = entry_of(key_of_piece(key, piece));
    const auto overlaps = [&](const auto& part) { return !is_empty(common_part(part.first, common)); };
    if (entry.type != whole.type || entry.shape != to_vector(extents(place)) ||
        std::ranges::any_of(parts, overlaps))
      fail<ModelError>("its pieces in the checkpoint do not fit together");
    covered += volume(common);
    Tensor part = part_of(map_tensor(entry), place, common);
    parts.emplace_back(std::move(common), std::move(part));
  }
  if (covered != volume(box)) fail<ModelError>("the checkpoint has only a part of it");
  if (parts.size() == 1) return parts[0].second;
  Tensor result(whole.dtype, to_vector(extents(box)));
  for (const auto& [place, part] : parts)
    kernels::copy_box(view_of(part), view_of(part_of(result, box, place)), whole_box(part.shape()));
  return result;
}

Tensor Bundle::read(std::string_view key, std::string_view part) try {
  const Entry entry = entry_of(key);
  if (entry.dtype == DType::undefined)
    fail<UnsupportedError>("Lamina has no tensors of {}", type_name(entry.type));
  const Box box = box_of(parse_part(part), entry.shape);
  if (byte_size(entry.dtype, entry.shape) == 0 || is_empty(box))
    return {entry.dtype, to_vector(extents(box))};
  return entry.pieces.empty() ? part_of(map_tensor(entry), whole_box(entry.shape), box)
                              : assemble(key, entry, box);
} catch (const Overflow&) {
  fail<ModelError>("its size in the checkpoint does not fit in 64 bits");
}

std::string_view Bundle::read_string(std::string_view key) {
  // The length comes first, and then a checksum of it.
  std::string_view bytes = contents_of(entry_of(key)).view;
  const auto length = static_cast<size_t>(take_varint(bytes));
  return bytes.substr(std::min(bytes.size(), sizeof(std::uint32_t)), length);
}

}  // namespace lamina::formats::tensorflow
