#include "ops/math/checks.h"

namespace lamina::ops {

DType check_domain(DType dtype, Domain domain) {
  const auto expect = [dtype](bool holds, std::string_view expected) {
    if (!holds) fail<ModelError>("the input is {}, but must hold {}", name_of(dtype), expected);
    return dtype;
  };
  switch (domain) {
    case Domain::numbers: return expect(is_float(dtype) || is_integer(dtype), "numbers");
    case Domain::floats: return expect(is_float(dtype), "floats");
    case Domain::integers: return expect(is_integer(dtype), "integers");
    case Domain::booleans: return expect(dtype == DType::boolean, "bools");
    default: return dtype;
  }
}

const Shape& shape_with_channels(const Inference& node) {
  if (node.rank(0) < 2) {
    fail<ModelError>("the input needs a batch axis and a channel axis, but its shape is {}",
                     shape_text(node.shape(0)));
  }
  return node.shape(0);
}

void require_broadcast_to_first(Inference& node, size_t index) {
  if (!node.has_input(index)) return;
  const Shape& from = node.shape(index);
  const Shape& to = node.shape(0);
  if (from.size() > to.size()) {
    fail<ModelError>("input {} has the shape {}, which does not broadcast to {}", index, shape_text(from),
                     shape_text(to));
  }
  for (size_t back = 1; back <= from.size(); ++back) {
    const Expr dim = from[from.size() - back];
    node.require(sym::logical_or(sym::equal(dim, 1), sym::equal(dim, to[to.size() - back])),
                 "a parameter's dims must be those of the input, or 1");
  }
}

kernels::AxisSet axis_set(DimSpan axes, int rank) {
  kernels::AxisSet set = 0;
  for (const int64_t axis : axes) set |= kernels::axis_bit(Inference::axis(axis, rank));
  return set;
}

std::vector<int64_t> axes_from(int first, int rank) {
  std::vector<int64_t> axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

Shape reduced_shape(const Shape& shape, kernels::AxisSet axes, bool keep_dims) {
  Shape result;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!kernels::has_axis(axes, axis)) {
      result.push_back(shape[axis]);
    } else if (keep_dims) {
      result.push_back(1);
    }
  }
  return result;
}

}  // namespace lamina::ops
