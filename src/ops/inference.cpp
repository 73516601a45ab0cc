#include "ops/inference.h"

#include "ops/evaluate.h"
#include "ops/expansion.h"
#include "ops/random/occasion.h"

namespace lamina::ops {
namespace {

/// No list of axes, sizes or pads is longer; a broadcast constant could claim any length.
constexpr int64_t kMaxListLength = int64_t{1} << 20;

/// Turns elements that are all plain numbers into a constant.
void settle(Type& type) {
  if (!type.elements) return;
  std::vector<int64_t> ints;
  std::vector<double> reals;
  for (const Element& element : *type.elements) {
    if (!element.numerator.is_constant() || !element.denominator.is_constant() || element.roundings != 0)
      return;
    ints.push_back(element.numerator.value());
    reals.push_back(static_cast<double>(ints.back()) / static_cast<double>(element.denominator.value()));
  }
  const Dims shape = *static_dims(*type.shape);
  type.constant = is_float(type.dtype) ? tensor_of_doubles(type.dtype, shape, reals)
                                       : tensor_of_ints(type.dtype, shape, ints);
  type.elements.reset();
}

}  // namespace

Inference::Inference(const Node& node, std::span<const Type* const> inputs, Surroundings& surroundings)
    : node_(node), inputs_(inputs), surroundings_(surroundings), outputs_(node.outputs.size()) {}

const Type& Inference::input(size_t index) const {
  if (!has_input(index)) fail<ModelError>("input {} is missing", index);
  return *inputs_[index];
}

DType Inference::dtype(size_t index) const {
  if (input(index).dtype == DType::undefined) throw Blocked{index, Blocked::Need::rank};
  return input(index).dtype;
}

const Shape& Inference::shape(size_t index) const {
  const Type& type = input(index);
  if (!type.is_tensor()) {
    fail<ModelError>("input {} is {}, not a tensor", index, type.present ? "an optional" : "a sequence");
  }
  if (!type.shape) throw Blocked{index, Blocked::Need::rank};
  return *type.shape;
}

Shape Inference::shape(size_t index, int rank) {
  if (input(index).is_tensor() && !input(index).shape) {
    blocked_ = Blocked{index, Blocked::Need::rank};
    Shape dims;
    for (int axis = 0; axis < rank; ++axis)
      dims.push_back(surroundings_.new_size("an input's rank is unknown"));
    return dims;
  }
  if (this->rank(index) != rank) {
    fail<ModelError>("input {} must have rank {}, but its shape is {}", index, rank,
                     shape_text(shape(index)));
  }
  return shape(index);
}

Dims Inference::static_shape(size_t index) const {
  std::optional<Dims> dims = static_dims(shape(index));
  if (!dims) throw Blocked{index, Blocked::Need::dims};
  return *std::move(dims);
}

DType Inference::common_dtype(size_t begin, size_t end) const {
  DType common = DType::undefined;
  for (size_t index = begin; index < std::min(end, inputs_.size()); ++index) {
    const DType own = has_input(index) ? input(index).dtype : DType::undefined;
    if (own == DType::undefined) continue;
    if (common != DType::undefined && own != common) {
      fail<ModelError>("input {} is {}, but an earlier one is {}", index, name_of(own), name_of(common));
    }
    common = own;
  }
  return common != DType::undefined ? common : dtype(begin);
}

void Inference::runs_only_if(bool supported, std::string_view what) {
  if (!supported && unsupported_.empty()) unsupported_ = what;
}

void Inference::runs_only_on(DType dtype, std::initializer_list<DType> supported) {
  if (std::find(supported.begin(), supported.end(), dtype) == supported.end()) {
    runs_only_if(false, text("{} inputs", name_of(dtype)));
  }
}

std::vector<Expr> Inference::ints(size_t index) {
  if (is_float(dtype(index)))
    fail<ModelError>("input {} must hold integers, not {}", index, name_of(dtype(index)));
  consume(index);
  const Type& type = input(index);
  if (type.constant) {
    if (type.constant.size() > kMaxListLength) fail<ModelError>("input {} has too many elements", index);
    const std::vector<int64_t> values = to_ints(type.constant);
    return {values.begin(), values.end()};
  }
  const std::optional<Dims> dims = static_dims(shape(index));
  if (dims && checked_product(*dims) == 0) return {};
  if (!type.elements) {
    throw Blocked{index, dims || rank(index) > 1 ? Blocked::Need::value : Blocked::Need::dims};
  }
  std::vector<Expr> values;
  for (const Element& element : *type.elements) values.push_back(element.numerator);
  return values;
}

std::vector<int64_t> Inference::constant_ints(size_t index) {
  const std::optional<Dims> values = static_dims(ints(index));
  if (!values) throw Blocked{index, Blocked::Need::value};
  return to_vector(*values);
}

const Tensor& Inference::constant(size_t index) {
  consume(index);
  if (!input(index).constant) throw Blocked{index, Blocked::Need::value};
  return input(index).constant;
}

void Inference::consume(size_t index) {
  if (index < 32) consumed_ |= std::uint32_t{1} << index;
}

int Inference::axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail<ModelError>("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape Inference::broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Expr x = a[a.size() - back];
    const Expr y = b[b.size() - back];
    if (x == y) continue;
    require(sym::broadcastable(x, y), "dims that broadcast must be equal, or 1");
    sym::Context& context = surroundings_.context();
    result[result.size() - back] = sym::broadcast(context.refresh(x), context.refresh(y));
  }
  return result;
}

void Inference::set_output(size_t index, DType dtype, Shape shape) {
  if (index >= outputs_.size()) return;
  if (shape.size() > kMaxRank)
    fail<UnsupportedError>("rank {} is above the limit of {}", shape.size(), kMaxRank);
  for (const Expr dim : shape) {
    if (dim.is_constant() && dim.value() < 0)
      fail<ModelError>("the output's shape would be {}", shape_text(shape));
  }
  outputs_[index] = Type::tensor(dtype, std::move(shape));
}

void Inference::set_unknown_dims(size_t index, DType dtype, int rank) {
  Shape dims;
  for (int axis = 0; axis < rank; ++axis) dims.push_back(surroundings_.new_size("it is decided at run time"));
  set_output(index, dtype, std::move(dims));
}

bool Inference::can_track(size_t output) const {
  if (output >= outputs_.size()) return false;
  const Type& type = outputs_[output];
  if (!type.is_tensor() || !type.shape || type.shape->size() > kMaxTrackedRank) return false;
  int64_t count = 1;
  for (const Expr dim : *type.shape) {
    if (!dim.is_constant() || dim.value() > kMaxTrackedElements) return false;
    count = std::min(count * dim.value(), kMaxTrackedElements + 1);
  }
  return count <= kMaxTrackedElements;
}

void Inference::set_elements(size_t index, Elements elements) {
  if (!can_track(index)) return;
  LAMINA_ASSERT(checked_product(*static_dims(*outputs_[index].shape)) == std::ssize(elements));
  outputs_[index].elements = std::make_shared<const Elements>(std::move(elements));
}

std::optional<std::vector<Tensor>> Inference::evaluate_on(const Operator& op, std::span<const Tensor> inputs,
                                                          DType output_dtype) {
  const auto* planned = dynamic_cast<const PlannedOperator*>(&op);
  const std::optional<Dims> params = static_dims(params_);
  if (planned == nullptr || !params) return std::nullopt;
  std::vector<OutputSpec> specs(outputs_.size());
  for (size_t index = 0; index < specs.size(); ++index) {
    if (index > 0 && !has_output(index)) continue;
    if (!can_track(index)) return std::nullopt;
    const Type& type = outputs_[index];
    specs[index] = {output_dtype == DType::undefined ? type.dtype : output_dtype, *static_dims(*type.shape)};
  }
  return evaluate(*planned, {inputs.begin(), inputs.end()}, specs, *params);
}

void Inference::move_elements(const Operator& op, std::uint32_t moved) {
  if (!can_track(0)) return;
  Elements table = {Element{0}};  // So that an operator that fills with zeros means zero.
  std::vector<Tensor> operands(inputs_.size());
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (!has_input(index) || is_consumed(index)) continue;
    if (((moved >> std::min<size_t>(index, 31)) & 1) == 0) {
      if (!input(index).constant) return;
      operands[index] = input(index).constant;
      continue;
    }
    const std::optional<Elements> elements = elements_of(input(index));
    if (!elements) return;
    operands[index] = Tensor(DType::int64, to_vector(static_shape(index)));
    for (size_t i = 0; i < elements->size(); ++i) {
      operands[index].data<int64_t>()[i] = std::ssize(table);
      table.push_back((*elements)[i]);
    }
  }
  const std::optional<std::vector<Tensor>> results = evaluate_on(op, operands, DType::int64);
  for (size_t index = 0; results && index < results->size(); ++index) {
    if (!(*results)[index]) continue;
    Elements elements;
    for (const int64_t position : to_ints((*results)[index])) elements.push_back(table.at(position));
    set_elements(index, std::move(elements));
  }
}

bool Inference::fold(const Operator& op) {
  if (!can_track(0) || !unsupported_.empty() || is_occasional(op)) return false;
  std::vector<Tensor> operands(inputs_.size());
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (!has_input(index) || is_consumed(index)) continue;
    const Tensor& constant = input(index).constant;
    if (!constant || constant.size() > kMaxTrackedElements) return false;
    operands[index] = constant;
  }
  std::optional<std::vector<Tensor>> results = evaluate_on(op, operands, DType::undefined);
  for (size_t index = 0; results && index < results->size(); ++index) {
    outputs_[index].constant = std::move((*results)[index]);
  }
  return results.has_value();
}

Inference::Result Inference::apply(Operator& op) && {
  try {
    op.infer(*this);
  } catch (const Blocked& blocked) {
    if (!blocked_) blocked_ = blocked;
  }
  const std::uint32_t consumed = consumed_;
  if (blocked_) {
    for (Type& output : outputs_) {
      if (output.dtype == DType::undefined && has_input(0) && !is_expansion(op))
        output.dtype = input(0).dtype;
    }
  } else if (!fold(op)) {
    try {
      op.infer_values(*this);
    } catch (const Overflow&) {  // Only the value is lost.
    } catch (const Blocked&) {
    }
    for (Type& output : outputs_) settle(output);
  }
  return {std::move(outputs_), std::move(params_), consumed, blocked_, std::move(unsupported_)};
}

}  // namespace lamina::ops
