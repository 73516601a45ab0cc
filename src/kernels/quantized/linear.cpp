#include "kernels/quantized/linear.h"

#include "base/narrow.h"
#include "kernels/math/convert.h"
#include "kernels/quantized/byte_rows.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

constexpr int64_t kChunk = 1024;
using Chunk = std::array<float, kChunk>;
enum Operand : std::uint8_t { kY, kX, kScale, kZero };
using Offsets = Rows<4>::Offsets;

/// The value of each byte, as an element of a narrow type.
const float* narrow_values(DType dtype) {
  constexpr auto kFirst = static_cast<size_t>(DType::float8_e4m3fn);
  static const auto kTables = [] {
    std::array<std::array<float, 256>, static_cast<size_t>(DType::int2) - kFirst + 1> tables{};
    for (size_t type = 0; type < tables.size(); ++type) {
      for (size_t bits = 0; bits < 256; ++bits)
        tables[type][bits] = widen(static_cast<DType>(kFirst + type), static_cast<std::uint8_t>(bits));
    }
    return tables;
  }();
  return kTables[static_cast<size_t>(dtype) - kFirst].data();
}

float rounded(float value, DType precision) {
  if (precision == DType::float16) return static_cast<float>(Float16(value));
  return precision == DType::bfloat16 ? static_cast<float>(BFloat16(value)) : value;
}

/// Reads an operand as floats, a chunk at a time. An absent one is zero.
class Reader {
 public:
  explicit Reader(const View& view)
      : view_(view),
        table_(is_narrow(view.dtype) ? narrow_values(view.dtype) : nullptr),
        convert_(view && table_ == nullptr ? converter(view.dtype, DType::float32) : nullptr) {
    buffer_[0] = 0;
  }

  const float* read(int64_t offset, int64_t step, int64_t count) {
    if (view_.dtype == DType::float32 && (step == 1 || count == 1)) return view_.data<float>() + offset;
    if (table_ != nullptr) {
      for (int64_t i = 0; i < count; ++i) buffer_[i] = table_[view_.data<std::uint8_t>()[offset + i * step]];
    } else if (convert_ != nullptr) {
      convert_(view_.origin + offset * size_of(view_.dtype), step, buffer_.data(), 1, count);
    }
    return buffer_.data();
  }

 private:
  const View& view_;
  const float* table_;
  Converter convert_;
  Chunk buffer_;
};

/// A part of a row, with its scales as floats.
struct Piece {
  Offsets at;
  Offsets steps;
  int64_t count;
  RowScales scales;

  float scale(int64_t i) const { return scales.scale[i * scales.scale_step]; }
  float zero(int64_t i) const { return scales.zero[i * scales.zero_step]; }
};

template <class Visit>
void for_each_piece(const LinearMap& map, BoxSpan box, Visit visit) {
  Reader scales(map.scale);
  Reader zeros(map.zero);
  const auto walk = [&](const Rows<4>& rows) {
    const Offsets& steps = rows.steps();
    rows.for_each([&](Offsets at) {
      for (int64_t left = rows.length(); left > 0; left -= kChunk) {
        const int64_t count = std::min(left, kChunk);
        const auto read = [&](Reader& reader, Operand operand) {
          return reader.read(at[operand], steps[operand], steps[operand] == 0 ? 1 : count);
        };
        visit(Piece{at,
                    steps,
                    count,
                    {read(scales, kScale), steps[kScale] != 0, read(zeros, kZero), steps[kZero] != 0}});
        for (size_t operand = 0; operand < at.size(); ++operand) at[operand] += count * steps[operand];
      }
    });
  };
  if (map.block == 1)
    return walk(Rows<4>(box, {map.y.strides, map.x.strides, map.scale_steps, map.zero_steps}));

  // The axis counts blocks, and one more axis runs within them. Partial blocks are walked by themselves.
  const auto axis = static_cast<size_t>(map.block_axis);
  std::array<Dims, 4> strides{Dims(map.y.strides.begin(), map.y.strides.end()),
                              Dims(map.x.strides.begin(), map.x.strides.end()), map.scale_steps,
                              map.zero_steps};
  for (const Operand operand : {kY, kX, kScale, kZero}) {
    const int64_t within = operand <= kX ? strides[operand][axis] : 0;
    strides[operand].push_back(within);
    if (operand <= kX) strides[operand][axis] = box[axis].end > map.block ? within * map.block : 0;
  }
  Box split(box);
  split.push_back({});
  for (int64_t at = box[axis].begin; at < box[axis].end;) {
    const int64_t left = box[axis].end - at;
    const int64_t first = at % map.block;
    const int64_t blocks = first == 0 ? std::max<int64_t>(left / map.block, 1) : 1;
    split[axis] = {at / map.block, at / map.block + blocks};
    split.back() = {first, std::min(map.block, first + left)};
    walk(Rows<4>(split, {strides[kY], strides[kX], strides[kScale], strides[kZero]}));
    at += blocks * split.back().size();
  }
}

/// The integers of a type, or none for a float.
Interval integer_range(DType dtype) {
  if (is_narrow(dtype) && !is_narrow_integer(dtype)) return {};
  const int64_t count = int64_t{1} << (is_narrow(dtype) ? packed_bits(dtype) : 8 * size_of(dtype));
  const bool is_signed =
      dtype == DType::int2 || dtype == DType::int4 || dtype == DType::int8 || dtype == DType::int16;
  return is_signed ? Interval{-count / 2, count / 2} : Interval{0, count};
}

/// For any types, element by element.
void quantize_elements(const LinearMap& map, const float* x, const Piece& piece) {
  const Interval range = integer_range(map.y.dtype);
  const auto low = static_cast<float>(range.begin);
  const auto high = static_cast<float>(range.end - 1);
  const bool is_wide = size_of(map.y.dtype) == 2;
  for (int64_t i = 0; i < piece.count; ++i) {
    const float value = rounded(x[i], map.precision);
    const float scale = rounded(piece.scale(i), map.precision);
    const float scaled = rounded(map.multiplies ? value * scale : value / scale, map.precision);
    const int64_t at = piece.at[kY] + i * piece.steps[kY];
    if (range.empty()) {
      // Adding a zero would lose the sign of -0.
      const float shifted = piece.zero(i) == 0 ? scaled : scaled + piece.zero(i);
      map.y.data<std::uint8_t>()[at] = narrow(map.y.dtype, shifted, {.saturate = map.saturate});
      continue;
    }
    const float whole = scaled + kRoundingOffset - kRoundingOffset + piece.zero(i);
    const int64_t bits = static_cast<int64_t>(whole > low ? std::min(whole, high) : low) & (range.size() - 1);
    if (is_wide) {
      map.y.data<std::uint16_t>()[at] = static_cast<std::uint16_t>(bits);
    } else {
      map.y.data<std::uint8_t>()[at] = static_cast<std::uint8_t>(bits);
    }
  }
}

}  // namespace

void quantize(const LinearMap& map, BoxSpan box) {
  Reader reader(map.x);
  const bool has_vectors = is_byte_integer(map.y.dtype) && map.precision == DType::float32;
  for_each_piece(map, box, [&](const Piece& piece) {
    const float* x = reader.read(piece.at[kX], piece.steps[kX], piece.count);
    if (!has_vectors || piece.steps[kY] != 1) return quantize_elements(map, x, piece);
    quantize_bytes(x, piece.scales, map.multiplies, map.y.dtype == DType::int8,
                   map.y.data<std::uint8_t>() + piece.at[kY], piece.count);
  });
}

void dequantize(const LinearMap& map, BoxSpan box) {
  Reader reader(map.x);
  const Converter write = converter(DType::float32, map.y.dtype);
  Chunk buffer;
  for_each_piece(map, box, [&](const Piece& piece) {
    const bool is_direct = map.y.dtype == DType::float32 && piece.steps[kY] == 1;
    float* y = is_direct ? map.y.data<float>() + piece.at[kY] : buffer.data();
    if (is_byte_integer(map.x.dtype) && piece.steps[kX] == 1) {
      dequantize_bytes(map.x.data<std::uint8_t>() + piece.at[kX], map.x.dtype == DType::int8, piece.scales, y,
                       piece.count);
    } else {
      const float* x = reader.read(piece.at[kX], piece.steps[kX], piece.count);
      for (int64_t i = 0; i < piece.count; ++i) y[i] = (x[i] - piece.zero(i)) * piece.scale(i);
    }
    if (!is_direct)
      write(y, 1, map.y.origin + piece.at[kY] * size_of(map.y.dtype), piece.steps[kY], piece.count);
  });
}

}  // namespace lamina::kernels
