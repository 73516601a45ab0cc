#include "report/region.h"

#include "base/format.h"
#include "base/tensor.h"
#include "plan/operator_slicer.h"

namespace lamina::report {

Json region_json(BoxSpan box) {
  Json region = Json::array();
  for (const Interval range : box) region.push_back({range.begin, range.end});
  return region;
}

std::string region_text(BoxSpan box) {
  std::vector<std::string> ranges;
  for (const Interval range : box) ranges.push_back(text("{}:{}", range.begin, range.end));
  return text("[{}]", join(ranges));
}

Json stored_json(const StorageFormat& format, DimSpan shape, BoxSpan box) {
  const std::optional<Box> stored = plan::stored_region(format, shape, box);
  return {{"format", format.name()},
          {"shape", to_vector(format.stored_shape(shape))},
          {"region", stored ? region_json(*stored) : Json()}};
}

std::string stored_text(const StorageFormat& format, DimSpan shape, BoxSpan box) {
  const std::optional<Box> stored = plan::stored_region(format, shape, box);
  const std::string stored_shape = list_text(format.stored_shape(shape));
  return stored ? text("{} {} of {}", format.name(), region_text(*stored), stored_shape)
                : text("{} {}, which maps no slices", format.name(), stored_shape);
}

}  // namespace lamina::report
