#include <array>
#include <cmath>

#include "ops/data/families.h"
#include "ops/data/selection.h"
#include "ops/layout/rules.h"

namespace lamina::ops::data {
namespace {

struct Rectangle {
  float left;
  float top;
  float right;
  float bottom;

  float area() const { return (right - left) * (bottom - top); }
};

/// The boxes chosen so far, in blocks that the compiler turns into vector code.
class Chosen {
 public:
  int64_t size() const { return size_; }

  void add(const Rectangle& box) {
    const auto lane = static_cast<size_t>(size_++) % kLanes;
    if (lane == 0) blocks_.emplace_back();
    Block& block = blocks_.back();
    block.left[lane] = box.left;
    block.top[lane] = box.top;
    block.right[lane] = box.right;
    block.bottom[lane] = box.bottom;
    block.area[lane] = box.area();
  }

  /// Whether the intersection over union with any of them is above `threshold`, which is not negative.
  bool overlaps(Rectangle box, float threshold) const {
    const float area = box.area();
    for (const Block& block : blocks_) {
      int hits = 0;
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const float width = lesser(box.right, block.right[lane]) - greater(box.left, block.left[lane]);
        const float height = lesser(box.bottom, block.bottom[lane]) - greater(box.top, block.top[lane]);
        const float common = width * height;
        const float ratio = common / (area + block.area[lane] - common);
        hits |= int{width > 0} & int{height > 0} & int{ratio > threshold};
      }
      if (hits != 0) return true;
    }
    return false;
  }

 private:
  static constexpr size_t kLanes = 16;
  /// A lane that is not used holds an empty box, which overlaps nothing.
  struct Block {
    std::array<float, kLanes> left{}, top{}, right{}, bottom{}, area{};
  };

  // By value: std::min returns a reference, which keeps the loop scalar.
  static float lesser(float a, float b) { return a < b ? a : b; }
  static float greater(float a, float b) { return a > b ? a : b; }

  std::vector<Block> blocks_;
  int64_t size_ = 0;
};

class NonMaxSuppression final : public Selection {
  struct Limits {
    int64_t per_class = 0;
    float overlap = 0;
    std::optional<float> score;
  };

  void check(Inference& node) override {
    node.output(0).dtype = DType::int64;
    const int64_t format = node.attributes().get_int("center_point_box", 0);
    if (format != 0 && format != 1) fail<ModelError>("'center_point_box' must be 0 or 1, not {}", format);
    centered_ = format == 1;
    constexpr std::array kNames{"boxes", "scores", "max_output_boxes_per_class", "iou_threshold",
                                "score_threshold"};
    for (size_t index = 0; index < kNames.size(); ++index) {
      if (index >= 2 && !node.has_input(index)) continue;
      const DType wanted = index == 2 ? DType::int64 : DType::float32;
      if (node.dtype(index) != wanted)
        fail<ModelError>("'{}' must be {}, not {}", kNames[index], name_of(wanted),
                         name_of(node.dtype(index)));
      if (index >= 2) layout::require_one_element(node, index, kNames[index]);
    }
    const Shape boxes = node.shape(0, 3);
    const Shape scores = node.shape(1, 3);
    node.require(equal(boxes[2], 4), "a box has 4 coordinates");
    lists_ = layout::same_dim(node, boxes[0], scores[0], "the batch dims must agree") * scores[1];
    boxes_ = layout::same_dim(node, boxes[1], scores[2], "each box needs one score a class");
  }

  void infer_shapes(Inference& node) override {
    Expr most = 0;
    if (node.has_input(2)) {
      const std::optional<Elements> limit = elements_of(node.input(2));
      // Exporters write "no limit" as the largest int64.
      const bool limits = limit && sym::range_of(limit->front().numerator).min < INT32_MAX;
      most = limits ? min(boxes_, max(limit->front().numerator, 0)) : boxes_;
    }
    const Expr count = size_between(node, "it counts the boxes that are kept", 0, lists_ * most);
    node.set_output(0, DType::int64, {count, 3});
  }

  std::vector<Tensor> compute(std::span<const Tensor> inputs) const override {
    const Limits limits = read_limits(inputs);
    const Tensor& scores = inputs[1];
    const int64_t classes = scores.shape()[1];
    const int64_t count = scores.shape()[2];
    const int64_t lists = count > 0 && limits.per_class > 0 ? scores.size() / count : 0;
    std::vector<int64_t> rows;
    for (int64_t list = 0; list < lists; ++list) {
      const int64_t batch = list / classes;
      const float* boxes = inputs[0].data<float>() + batch * count * 4;
      for (const int64_t box : choose(boxes, scores.data<float>() + list * count, count, limits))
        rows.insert(rows.end(), {batch, list % classes, box});
    }
    return {tensor_of_ints(DType::int64, Dims{std::ssize(rows) / 3, 3}, rows)};
  }

  static Limits read_limits(std::span<const Tensor> inputs) {
    const auto given = [&](size_t index) { return index < inputs.size() && inputs[index]; };
    Limits limits;
    if (given(2)) limits.per_class = *inputs[2].data<int64_t>();
    if (given(3)) limits.overlap = *inputs[3].data<float>();
    if (given(4)) limits.score = *inputs[4].data<float>();
    if (std::isnan(limits.overlap) || limits.overlap < 0 || limits.overlap > 1)
      fail<InputError>("'iou_threshold' must be from 0 to 1, but is {}", limits.overlap);
    return limits;
  }

  Rectangle rectangle(const float* box) const {
    if (centered_)
      return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
    const bool x_rises = box[1] < box[3];
    const bool y_rises = box[0] < box[2];
    return {box[x_rises ? 1 : 3], box[y_rises ? 0 : 2], box[x_rises ? 3 : 1], box[y_rises ? 2 : 0]};
  }

  /// The boxes that one class keeps, the best first. Of equal scores the earlier box wins.
  std::vector<int64_t> choose(const float* boxes, const float* scores, int64_t count,
                              const Limits& limits) const {
    // A heap, since the limit is often reached long before the candidates run out.
    std::vector<std::pair<float, int64_t>> heap;
    for (int64_t box = 0; box < count; ++box) {
      const float score = scores[box];
      if (!limits.score || score > *limits.score)
        heap.emplace_back(std::isnan(score) ? -INFINITY : score, -box);
    }
    std::make_heap(heap.begin(), heap.end());
    Chosen chosen;
    std::vector<int64_t> kept;
    for (; !heap.empty() && chosen.size() < limits.per_class; heap.pop_back()) {
      std::pop_heap(heap.begin(), heap.end());
      const int64_t box = -heap.back().second;
      const Rectangle candidate = rectangle(boxes + box * 4);
      if (chosen.overlaps(candidate, limits.overlap)) continue;
      chosen.add(candidate);
      kept.push_back(box);
    }
    return kept;
  }

  bool centered_ = false;
  Expr lists_;  ///< Batches times classes.
  Expr boxes_;
};

}  // namespace
}  // namespace lamina::ops::data

void lamina::ops::register_suppression(Registry& registry) {
  registry.add<data::NonMaxSuppression>("NonMaxSuppression", {2, 5});
}
