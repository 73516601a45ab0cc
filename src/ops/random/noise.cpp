// The kernels behind the random operators. Only the key differs between runs; the rest are functions of it.
#include "kernels/random/noise.h"

#include <bit>
#include <cmath>

#include "ops/layout/rules.h"
#include "ops/random/families.h"
#include "ops/random/occasion.h"

namespace lamina::ops {
namespace {

/// A uint64 scalar. `stream` identifies the node, or is its seed if `seeded`.
class RandomKey final : public OccasionalOperator {
 public:
  void infer(Inference& node) override {
    stream_ = std::bit_cast<std::uint64_t>(node.attributes().get_int("stream"));
    repeats_ = node.attributes().get_flag("seeded");
    node.set_output(0, DType::uint64, {});
  }

  Packed choose_packing(const Packing& packing) override {
    repeats_ |= packing.deterministic;
    return {};
  }

  void run(const Call& call) const override {
    Occasion& occasion = Occasion::current();
    *call.outputs[0].data<std::uint64_t>() =
        kernels::random_bits(stream_, repeats_ ? occasion.repetition() : occasion.entropy());
  }

 private:
  std::uint64_t stream_ = 0;
  bool repeats_ = false;
};

/// From a key and a shape, float32 numbers that are uniform from `low` to `high`, or else `normal`.
class Noise final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    if (node.dtype(0) != DType::uint64 || node.rank(0) != 0) fail<ModelError>("the key must be one uint64");
    if (attributes.get_flag("normal")) {
      distribution_ = kernels::Normal{attributes.get_float("mean", 0), attributes.get_float("scale", 1)};
    } else {
      distribution_ = kernels::Uniform{attributes.get_float("low", 0), attributes.get_float("high", 1)};
    }
    node.set_output(0, DType::float32, layout::list_input(node, 1, "shape"));
  }

  void map_axes(const Operands& /*operands*/, AxisMap& /*map*/) const override {}

  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    return {.cycles = 10 * static_cast<double>(volume(box))};
  }

  void run(const Call& call) const override {
    kernels::fill_noise(*call.inputs[0].data<std::uint64_t>(), distribution_, call.outputs[0], call.box);
  }

 private:
  kernels::Distribution distribution_;
};

/// For each row of logits, the classes at which the cumulative probability passes that row's uniform numbers.
class Quantiles final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const Shape logits = node.shape(0, 2);
    const Shape levels = node.shape(1, 2);
    node.require(equal(logits[0], levels[0]), "the batch dims must agree");
    node.runs_only_on(node.common_dtype(0, 2), {DType::float32});
    node.set_output(0, DType::int64, levels);
  }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override {
    map.input(0)[0] = AxisUse::same(0);
    layout::map_same_axes(map, 1);
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const int64_t classes = operands.inputs[0].shape[1];
    return {.cycles = 20 * static_cast<double>(box[0].size()) * static_cast<double>(classes + box[1].size()),
            .scratch_bytes = checked_mul(classes, sizeof(double)),
            .splits = {{0}}};
  }

  void run(const Call& call) const override {
    const View& levels = call.inputs[1];
    const View& output = call.outputs[0];
    const std::span sums(reinterpret_cast<double*>(call.scratch), call.inputs[0].shape[1]);
    for (int64_t row = call.box[0].begin; row < call.box[0].end; ++row) {
      const double total = accumulate(call.inputs[0], row, sums);
      for (int64_t i = call.box[1].begin; i < call.box[1].end; ++i) {
        const double level = levels.data<float>()[row * levels.strides[0] + i * levels.strides[1]] * total;
        output.data<int64_t>()[row * output.strides[0] + i * output.strides[1]] =
            std::upper_bound(sums.begin(), sums.end() - 1, level) - sums.begin();
      }
    }
  }

 private:
  /// Writes the running sums of a row's weights, and returns the last.
  static double accumulate(const View& logits, int64_t row, std::span<double> sums) {
    const auto logit = [&](int64_t i) {
      return logits.data<float>()[row * logits.strides[0] + i * logits.strides[1]];
    };
    float largest = -INFINITY;
    for (int64_t i = 0; i < std::ssize(sums); ++i) largest = std::max(largest, logit(i));
    double total = 0;
    for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] = total += std::exp(logit(i) - largest);
    if (!(total > 0)) {
      fail<InputError>("row {} of the logits gives no probabilities: it has NaN, +inf or no finite element",
                       row);
    }
    return total;
  }
};

}  // namespace

void register_noise(Registry& registry) {
  registry.add<RandomKey>("lamina.RandomKey", {0, 0});
  registry.add<Noise>("lamina.Noise", {2, 2});
  registry.add<Quantiles>("lamina.Quantiles", {2, 2});
}

}  // namespace lamina::ops
