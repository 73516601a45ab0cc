// A complex64 tensor is two float32 ones, which is enough for the spectra of audio models.

#include <algorithm>

#include "base/tensor.h"
#include "formats/tensorflow/site.h"

namespace lamina::formats::tensorflow {
namespace {

/// These treat the real parts and the imaginary ones alike, and apart.
constexpr std::string_view kLinear[] = {"Add",        "AddN",     "AddV2",     "BroadcastTo",  "ConcatV2",
                                        "ExpandDims", "GatherV2", "Mean",      "Neg",          "Pack",
                                        "Pad",        "Reshape",  "ReverseV2", "SelectV2",     "Slice",
                                        "Split",      "SplitV",   "Squeeze",   "StridedSlice", "Sub",
                                        "Sum",        "Tile",     "Transpose", "Unpack",       "ZerosLike"};

bool is_complex(const Item& item) { return item.kind == Item::Kind::complex; }

Items complex(const Site& site, ValueId real, ValueId imaginary) {
  return {{Item::Kind::complex, &site.block, {real, imaginary}}};
}

/// The inputs, with one part of each complex one.
ValueIds parts(const Site& site, size_t part) {
  ValueIds values;
  for (size_t index = 0; index < site.inputs.size(); ++index)
    values.push_back(is_complex(site.inputs[index]) ? site.inputs[index].parts[part] : site.value(index));
  return values;
}

Items fourier(const Site& site, ValueIds inputs) {
  const bool is_real = site.node.op.ends_with("RFFT");
  const bool inverse = site.node.op.starts_with('I');
  const ValueIds results =
      site.block.add_node("tf.Fourier", site.label, std::move(inputs),
                          {{"inverse", int64_t{inverse}}, {"onesided", int64_t{is_real}}}, 2);
  return is_real && inverse ? site.tensors({results[0]}) : complex(site, results[0], results[1]);
}

std::optional<Items> make_complex(const Site& site) {
  const std::string_view op = site.node.op;
  if (op == "RFFT" && site.type_attr("Tcomplex") != kComplex128)
    return fourier(site, {site.value(0), kNoValue, site.value(1)});
  if (op == "Complex" && site.type_attr("Tout") != kComplex128) {
    const auto beside = [&](size_t own) {
      return site.add("Expand", {site.value(own), site.add("Shape", {site.value(1 - own)})});
    };
    return complex(site, beside(0), beside(1));
  }
  if (op == "Cast" && site.type_attr("DstT") == kComplex64) {
    const ValueId real = site.cast(site.value(0), DType::float32);
    return complex(site, real, site.add("tf.ZerosLike", {real}));
  }
  const std::vector<std::string_view> value = op == "Const" && site.type_attr("dtype") == kComplex64
                                                  ? site.attr("value").tensors
                                                  : std::vector<std::string_view>();
  if (value.empty()) return std::nullopt;
  const ValueId pairs = site.block.graph.add_constant(read_tensor(value[0], site.file));
  const auto part = [&](int index) {
    return site.add("Gather", {pairs, site.block.add_scalar(DType::int64, index)}, {{"axis", int64_t{-1}}});
  };
  return complex(site, part(0), part(1));
}

std::optional<Items> of_complex(const Site& site, ValueId re, ValueId im) {
  const std::string_view op = site.node.op;
  const auto times = [&](ValueId a, ValueId b) { return site.add("Mul", {a, b}); };
  if (op == "Real") return site.tensors({re});
  if (op == "Imag") return site.tensors({im});
  if (op == "Angle") return site.tensors({site.add("tf.Atan2", {im, re})});
  if (op == "ComplexAbs")
    return site.tensors({site.add("Sqrt", {site.add("Add", {times(re, re), times(im, im)})})});
  if (op == "Conj") return complex(site, re, site.add("Neg", {im}));
  if (op == "FFT" || op == "IFFT") return fourier(site, {re, im});
  if (op == "IRFFT") return fourier(site, {re, im, site.value(1)});
  if (op == "Shape" || op == "Size" || op == "Rank") return site.tensors(site.add_as_is({re}));
  if (op == "Cast" && dtype_of(site.type_attr("DstT")) != DType::undefined &&
      dtype_of(site.type_attr("DstT")) != DType::boolean)
    return site.tensors({site.cast(re, dtype_of(site.type_attr("DstT")))});
  if (op == "Exp") {
    const ValueId length = site.add("Exp", {re});
    return complex(site, times(length, site.add("Cos", {im})), times(length, site.add("Sin", {im})));
  }
  if (op != "Mul" || !is_complex(site.input(1))) return std::nullopt;
  const ValueIds& other = site.inputs[1].parts;
  return complex(site, site.add("Sub", {times(re, other[0]), times(im, other[1])}),
                 site.add("Add", {times(re, other[1]), times(im, other[0])}));
}

}  // namespace

std::optional<Items> import_complex_operator(const Site& site) {
  if (std::ranges::none_of(site.inputs, is_complex)) return make_complex(site);
  if (std::ranges::find(kLinear, site.node.op) != std::end(kLinear)) {
    const ValueIds real = site.add_as_is(parts(site, 0));
    const ValueIds imaginary = site.add_as_is(parts(site, 1));
    Items items;
    for (size_t index = 0; index < real.size(); ++index)
      items.push_back(complex(site, real[index], imaginary[index])[0]);
    return items;
  }
  const Item& first = site.inputs[0];
  const std::optional<Items> items =
      is_complex(first) ? of_complex(site, first.parts[0], first.parts[1]) : std::nullopt;
  return items ? items : site.add_unsupported("on complex numbers");
}

}  // namespace lamina::formats::tensorflow
