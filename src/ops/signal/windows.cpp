// Windows and filter banks. They are nearly always folded at load, so they are computed plainly, in double.
#include <cmath>
#include <numbers>

#include "kernels/math/convert.h"
#include "ops/dtype_attribute.h"
#include "ops/layout/rules.h"
#include "ops/math/checks.h"
#include "ops/signal/families.h"

namespace lamina::ops {
namespace {

DType output_dtype(Inference& node) {
  const DType dtype = dtype_attribute(node.attributes(), "output_datatype", DType::float32);
  return node.output(0).dtype = check_domain(dtype, Domain::numbers);
}

void write(const View& output, int64_t offset, double value) {
  kernels::converter(DType::float64, output.dtype)(&value, 1, output.origin + offset * size_of(output.dtype),
                                                   1, 1);
}

/// a - b cos(x) + c cos(2x), over one turn.
class CosineWindow final : public KernelOperator {
 public:
  CosineWindow(double a, double b, double c) : a_(a), b_(b), c_(c) {}

  void infer(Inference& node) override {
    const DType dtype = output_dtype(node);
    is_periodic_ = node.attributes().get_flag("periodic", true);
    const Expr size = layout::int_input(node, 0, "size");
    node.require(less_equal(0, size), "'size' must not be negative");
    node.set_output(0, dtype, Shape(1, size));
  }

  void map_axes(const Operands& /*operands*/, AxisMap& /*map*/) const override {}

  void run(const Call& call) const override {
    const View& output = call.outputs[0];
    const auto period = static_cast<double>(output.shape[0] - (is_periodic_ ? 0 : 1));
    for (int64_t i = call.box[0].begin; i < call.box[0].end; ++i) {
      const double x = 2 * std::numbers::pi * static_cast<double>(i) / period;
      write(output, i * output.strides[0], a_ - b_ * std::cos(x) + c_ * std::cos(2 * x));
    }
  }

 private:
  double a_, b_, c_;
  bool is_periodic_ = true;
};

/// The params are the length of the transform and the sample rate.
class MelWeightMatrix final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const DType dtype = output_dtype(node);
    const Expr bands = layout::int_input(node, 0, "num_mel_bins");
    const Expr length = layout::int_input(node, 1, "dft_length");
    const Expr rate = layout::int_input(node, 2, "sample_rate");
    node.require(less_equal(0, bands), "'num_mel_bins' must not be negative");
    node.require(less_equal(0, length), "'dft_length' must not be negative");
    node.require(less(0, rate), "'sample_rate' must be positive");
    check_domain(node.common_dtype(3, 5), Domain::floats);
    layout::require_one_element(node, 3, "lower_edge_hertz");
    layout::require_one_element(node, 4, "upper_edge_hertz");
    node.add_param(length);
    node.add_param(rate);
    node.set_output(0, dtype, {sym::floor_div(length, 2) + 1, bands});
  }

  void map_axes(const Operands& /*operands*/, AxisMap& /*map*/) const override {}

  void run(const Call& call) const override {
    const View& output = call.outputs[0];
    const double lower = read(call.inputs[3]);
    const double upper = read(call.inputs[4]);
    const auto bin_of = [&](double hertz) {
      return std::floor((static_cast<double>(call.params[0]) + 1) * hertz /
                        static_cast<double>(call.params[1]));
    };
    if (!(lower >= 0 && lower <= upper && bin_of(upper) < static_cast<double>(output.shape[0]))) {
      fail<InputError>(
          "the bands from {} to {} Hz must rise, and lie between 0 and half the sample rate of {}", lower,
          upper, call.params[1]);
    }
    // As the standard has it, the last corner is one step short of the upper edge.
    const double step = (mel(upper) - mel(lower)) / static_cast<double>(output.shape[1] + 2);
    const auto corner = [&](int64_t index) {
      return bin_of(700 * (std::pow(10, (mel(lower) + static_cast<double>(index) * step) / 2595) - 1));
    };
    for (int64_t band = call.box[1].begin; band < call.box[1].end; ++band) {
      const double left = corner(band);
      const double peak = corner(band + 1);
      const double right = corner(band + 2);
      for (int64_t row = call.box[0].begin; row < call.box[0].end; ++row) {
        const auto bin = static_cast<double>(row);
        double weight = bin == peak ? 1 : 0;
        if (bin > left && bin < peak) weight = (bin - left) / (peak - left);
        if (bin > peak && bin < right) weight = (right - bin) / (right - peak);
        write(output, row * output.strides[0] + band * output.strides[1], weight);
      }
    }
  }

 private:
  static double mel(double hertz) { return 2595 * std::log10(1 + hertz / 700); }

  static double read(const View& number) {
    double value = 0;
    kernels::converter(number.dtype, DType::float64)(number.origin, 1, &value, 1, 1);
    return value;
  }
};

}  // namespace

void register_windows(Registry& registry) {
  registry.add<CosineWindow>("HannWindow", {1, 1}, 0.5, 0.5, 0.0);
  registry.add<CosineWindow>("HammingWindow", {1, 1}, 25.0 / 46, 21.0 / 46, 0.0);
  registry.add<CosineWindow>("BlackmanWindow", {1, 1}, 0.42, 0.5, 0.08);
  registry.add<MelWeightMatrix>("MelWeightMatrix", {5, 5});
}

}  // namespace lamina::ops
