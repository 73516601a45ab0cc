#include "inspection.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/internals.h"
#include "arrays.h"
#include "base/printable.h"

namespace nb = nanobind;

namespace lamina::python {
namespace {

nb::dict metadata_of(const Source& source) {
  Metadata metadata;
  {
    const nb::gil_scoped_release released;
    metadata = read_metadata(source);
  }
  nb::dict custom;
  for (const auto& [key, value] : metadata.custom) custom[to_str(key)] = to_str(value);
  nb::dict shapes;
  for (const auto& [name, shape] : metadata.declared_shapes) {
    nb::list dims;
    for (const Dim& dim : shape) {
      const auto* size = std::get_if<std::int64_t>(&dim);
      dims.append(size == nullptr ? to_str(std::get<std::string>(dim))
                  : *size < 0     ? nb::none()
                                  : nb::cast(*size));
    }
    shapes[to_str(name)] = dims;
  }
  nb::dict result;
  result["producer_name"] = to_str(metadata.producer_name);
  result["graph_name"] = to_str(metadata.graph_name);
  result["domain"] = to_str(metadata.domain);
  result["description"] = to_str(metadata.description);
  result["graph_description"] = to_str(metadata.graph_description);
  result["version"] = metadata.version.value_or(INT64_MAX);
  result["custom_metadata_map"] = custom;
  result["declared_shapes"] = shapes;
  return result;
}

nb::dict containers_of(const Model& model) {
  nb::dict result;
  for (const auto* tensors : {&model.inputs(), &model.outputs()}) {
    for (const TensorInfo& info : *tensors)
      result[to_str(info.name)] = nb::make_tuple(info.is_sequence, info.is_optional);
  }
  return result;
}

std::map<std::string, std::vector<std::int64_t>> output_shapes(const Model& model, const nb::dict& arrays) {
  BorrowedArrays borrowed;
  Feeds feeds;
  for (const auto& [key, array] : arrays) {
    const auto name = nb::cast<std::string>(key);
    feeds[name] = borrowed.borrow(name, array, DType::undefined);
  }
  return model.output_shapes(feeds);
}

nb::tuple axis_split(const Model& model, const std::string& output, int axis, const DimValues& dims) {
  const AxisSplit split = Internals::axis_split(model, output, axis, dims);
  return nb::make_tuple(split.sources, to_str(one_line(split.obstacle)));
}

nb::object contents_of(const Source& source) {
  if (!source.contents()) return nb::none();
  return nb::bytes(source.contents()->data(), source.contents()->size());
}

nb::dict file_hashes(const Model& model) {
  std::map<std::string, std::uint64_t> hashes;
  {
    const nb::gil_scoped_release released;
    hashes = Internals::file_hashes(model);
  }
  nb::dict result;
  for (const auto& [location, hash] : hashes) result[nb::bytes(location.data(), location.size())] = hash;
  return result;
}

}  // namespace

void define_inspection(nb::module_& module) {
  module.def("metadata_of", metadata_of);
  module.def("contents_of", contents_of);
  module.def("containers_of", containers_of);
  module.def("output_shapes", output_shapes);
  module.def("axis_split", axis_split);
  module.def("file_hashes", file_hashes);
}

}  // namespace lamina::python
