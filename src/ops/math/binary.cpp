// Elementwise operators of several tensors.

#include "kernels/math/map_elements.h"
#include "ops/math/checks.h"
#include "ops/math/elementwise.h"
#include "ops/math/families.h"
#include "ops/math/values.h"

namespace lamina::ops {
namespace {

using kernels::Binary;
using kernels::Unary;

/// Applies an operation from left to right to any number of inputs, most often two.
class Operation : public Elementwise {
 public:
  Operation(Binary op, Domain domain) : op_(op), domain_(domain) {}

  void infer(Inference& node) override {
    if (gives_bool(op_)) node.output(0).dtype = DType::boolean;
    const size_t count = node.input_count();
    dtype_ = check_domain(node.common_dtype(0, count), domain_);
    define(node, gives_bool(op_) ? DType::boolean : dtype_,
           count == 1 ? kernels::cast_kernel(dtype_, dtype_) : binary_kernel(op_, dtype_), count);
  }

  void infer_values(Inference& node) const override {
    const auto rule = [&](std::span<const Element> operands) {
      MaybeElement result = operands[0];
      for (size_t i = 1; result && i < operands.size(); ++i) {
        result = binary_value(node, op_, dtype_, *result, operands[i]);
      }
      return result;
    };
    broadcast_values(node, operand_count(), rule);
    if (op_ != Binary::add && op_ != Binary::sub && op_ != Binary::mul && op_ != Binary::min &&
        op_ != Binary::max) {
      return;
    }
    map_extremes(node, operand_count(), rule, [&](size_t index, std::span<const Element> operands) {
      if (op_ == Binary::mul) return sym::less_equal(0, operands[1 - index].numerator);
      return Expr(op_ == Binary::sub && index == 1 ? 0 : 1);
    });
  }

  const kernels::RowKernel* row_kernel() const override { return operand_count() <= 2 ? &kernel() : nullptr; }

  void run(const Call& call) const override {
    const View& output = call.outputs[0];
    map_elements(kernel(), call.inputs.first(std::min<size_t>(operand_count(), 2)), output, call.box);
    for (size_t index = 2; index < operand_count(); ++index) {
      map_elements(kernel(), {output, call.inputs[index]}, output, call.box);
    }
  }

 protected:
  void choose(Binary op) { op_ = op; }

 private:
  Binary op_;
  Domain domain_;
  DType dtype_ = DType::undefined;
};

class Mean : public Operation {
 public:
  Mean() : Operation(Binary::add, Domain::floats) {}

  void infer_values(Inference& /*node*/) const override {}
  const kernels::RowKernel* row_kernel() const override { return nullptr; }

  void run(const Call& call) const override {
    Operation::run(call);
    const View& output = call.outputs[0];
    auto count = static_cast<double>(operand_count());
    map_elements(binary_kernel(Binary::div, output.dtype), {output, kernels::view_of_number(count)}, output,
                 call.box);
  }
};

class Mod : public Operation {
 public:
  Mod() : Operation(Binary::mod, Domain::numbers) {}

  void infer(Inference& node) override {
    if (node.attributes().get_flag("fmod")) choose(Binary::fmod);
    Operation::infer(node);
  }
};

class BitShift : public Operation {
 public:
  BitShift() : Operation(Binary::shift_left, Domain::integers) {}

  void infer(Inference& node) override {
    const std::string direction = node.attributes().get_string("direction", "");
    if (direction != "LEFT" && direction != "RIGHT") {
      fail<ModelError>("direction is '{}', but must be 'LEFT' or 'RIGHT'", direction);
    }
    if (direction == "RIGHT") choose(Binary::shift_right);
    Operation::infer(node);
  }
};

class PRelu : public Elementwise {
 public:
  void infer(Inference& node) override {
    const DType dtype = check_domain(node.common_dtype(0, 2), Domain::numbers);
    require_broadcast_to_first(node, 1);
    define(node, dtype, binary_kernel(Binary::prelu, dtype), 2);
    node.set_output(0, dtype, node.shape(0));
  }
};

/// The exponent may have another dtype than the base.
class Pow : public Elementwise {
 public:
  void infer(Inference& node) override {
    const DType base = check_domain(node.dtype(0), Domain::numbers);
    const DType exponent = check_domain(node.dtype(1), Domain::numbers);
    if (const std::optional<Unary> shortcut = shortcut_of(node)) {
      node.consume(1);
      return define(node, base, unary_kernel(*shortcut, base), 1);
    }
    const bool alike = base == exponent || (is_integer(base) && is_integer(exponent));
    define(node, base, binary_kernel(Binary::pow, alike ? base : DType::float64), 2);
  }

  void infer_values(Inference& node) const override {
    // Doubles do not hold every power of an integer.
    if (is_integer(node.dtype(0)) && is_float(node.dtype(1))) return infer_small_powers(node);
    broadcast_values(node, 2, [&](std::span<const Element> x) {
      return binary_value(node, Binary::pow, node.dtype(0), x[0], x[1]);
    });
  }

 private:
  static void infer_small_powers(Inference& node) {
    broadcast_values(node, 2, [&](std::span<const Element> x) {
      MaybeElement value = cast_value(node, node.dtype(0), DType::float64, x[0]);
      if (value) value = binary_value(node, Binary::pow, DType::float64, *value, x[1]);
      return value ? cast_value(node, DType::float64, node.dtype(0), *value) : value;
    });
  }

  static std::optional<Unary> shortcut_of(const Inference& node) {
    const Tensor& exponent = node.input(1).constant;
    if (!is_float(node.dtype(0)) || !exponent || exponent.size() != 1 || node.rank(1) > node.rank(0)) {
      return std::nullopt;
    }
    const double value = to_doubles(exponent)[0];
    if (value == 2) return Unary::square;
    if (value == 3) return Unary::cube;
    if (value == 0.5) return Unary::sqrt;
    if (value == -1) return Unary::reciprocal;
    return std::nullopt;
  }
};

class Where : public Elementwise {
 public:
  void infer(Inference& node) override {
    const DType dtype = node.output(0).dtype = node.common_dtype(1, 3);
    if (node.dtype(0) != DType::boolean) {
      fail<ModelError>("the condition is {}, but must be bool", name_of(node.dtype(0)));
    }
    define(node, dtype, kernels::where_kernel(dtype), 3);
  }

  void infer_values(Inference& node) const override {
    broadcast_values(node, 3,
                     [](std::span<const Element> x) { return selected_value(x[0].numerator, x[1], x[2]); });
  }
};

/// `x * scale + shift`, with the dtype of x. The other two may be more precise.
class MulAdd : public Elementwise {
 public:
  void infer(Inference& node) override {
    const DType precision = check_domain(node.common_dtype(1, 3), Domain::floats);
    define(node, check_domain(node.dtype(0), Domain::floats), kernels::mul_add_kernel(precision), 3);
  }
};

struct OperationEntry {
  std::string_view name;
  Binary op;
  Domain domain = Domain::numbers;
  Arity arity = {2, 2};
};

constexpr Arity kVariadic = {1, Arity::kMany};

constexpr OperationEntry kOperations[] = {
    {"Add", Binary::add},
    {"And", Binary::bitwise_and, Domain::booleans},
    {"BitwiseAnd", Binary::bitwise_and, Domain::integers},
    {"BitwiseOr", Binary::bitwise_or, Domain::integers},
    {"BitwiseXor", Binary::bitwise_xor, Domain::integers},
    {"Div", Binary::div},
    {"Equal", Binary::equal, Domain::any},
    {"Greater", Binary::greater},
    {"GreaterOrEqual", Binary::greater_equal},
    {"Less", Binary::less},
    {"LessOrEqual", Binary::less_equal},
    {"Max", Binary::max, Domain::numbers, kVariadic},
    {"Min", Binary::min, Domain::numbers, kVariadic},
    {"Mul", Binary::mul},
    {"Or", Binary::bitwise_or, Domain::booleans},
    {"Sub", Binary::sub},
    {"Sum", Binary::add, Domain::numbers, kVariadic},
    {"Xor", Binary::bitwise_xor, Domain::booleans},
    {"lamina.Atan2", Binary::atan2, Domain::floats},
    {"lamina.FloorDiv", Binary::floor_div, Domain::integers},
};

}  // namespace

void register_binary(Registry& registry) {
  for (const OperationEntry& entry : kOperations) {
    registry.add<Operation>(entry.name, entry.arity, entry.op, entry.domain);
  }
  registry.add<Mean>("Mean", kVariadic);
  registry.add<Mod>("Mod", {2, 2});
  registry.add<BitShift>("BitShift", {2, 2});
  registry.add<PRelu>("PRelu", {2, 2});
  registry.add<Pow>("Pow", {2, 2});
  registry.add<Where>("Where", {3, 3});
  registry.add<MulAdd>("lamina.MulAdd", {3, 3});
}

}  // namespace lamina::ops
