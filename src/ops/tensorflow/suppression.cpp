// NonMaxSuppression in its five versions, and CombinedNonMaxSuppression.

#include <cmath>
#include <limits>
#include <queue>

#include "ops/data/selection.h"
#include "ops/layout/rules.h"
#include "ops/tensorflow/families.h"

namespace lamina::ops::tensorflow {
namespace {

/// A box is two opposite corners, in either order.
float intersection_over_union(const float* a, const float* b) {
  const auto area = [](const float* box) { return std::abs(box[2] - box[0]) * std::abs(box[3] - box[1]); };
  const auto common = [&](int k) {
    const float end = std::min(std::max(a[k], a[k + 2]), std::max(b[k], b[k + 2]));
    return std::max(end - std::max(std::min(a[k], a[k + 2]), std::min(b[k], b[k + 2])), 0.0f);
  };
  const float both = common(0) * common(1);
  return both > 0 ? both / (area(a) + area(b) - both) : 0;
}

struct Candidate {
  float score;
  const float* box;
  size_t compared = 0;  ///< With this many of the chosen boxes.
  int64_t label = 0;

  /// Of equal scores the earlier box wins.
  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : box > other.box;
  }
};

struct Suppression {
  Suppression(int64_t limit, float iou_threshold, float score_threshold, float softness)
      : most(limit), overlap(iou_threshold), least_score(score_threshold), sigma(softness) {
    if (std::isnan(overlap) || overlap < 0 || overlap > 1)
      fail<InputError>("'iou_threshold' must be from 0 to 1, but is {}", overlap);
    if (std::isnan(sigma) || sigma < 0)
      fail<InputError>("'soft_nms_sigma' is {}, but must be at least 0", sigma);
  }

  /// The boxes that are kept, the best first. The steps count floats.
  std::vector<Candidate> choose(int64_t count, const float* boxes, int64_t box_step, const float* scores,
                                int64_t score_step) const {
    std::vector<Candidate> candidates;
    for (int64_t i = 0; i < count; ++i) {
      if (scores[i * score_step] > least_score)
        candidates.push_back({scores[i * score_step], boxes + i * box_step});
    }
    std::priority_queue<Candidate> queue({}, std::move(candidates));
    std::vector<Candidate> chosen;
    while (!queue.empty() && std::ssize(chosen) < most) {
      Candidate next = queue.top();
      queue.pop();
      const float before = next.score;
      if (!survives(next, chosen)) continue;
      if (next.score == before) {
        chosen.push_back(next);
      } else {
        queue.push(next);
      }
    }
    return chosen;
  }

  /// With a positive `sigma`, an overlap lowers the score and does not remove the box.
  bool survives(Candidate& next, const std::vector<Candidate>& chosen) const {
    for (size_t i = chosen.size(); i-- > next.compared && next.score > least_score;) {
      const float ratio = intersection_over_union(next.box, chosen[i].box);
      if (sigma == 0 && ratio > overlap) return false;
      if (sigma > 0) next.score *= std::exp(-0.5f / sigma * ratio * ratio);
    }
    next.compared = chosen.size();
    return next.score > least_score;
  }

  int64_t most;
  float overlap;
  float least_score;
  float sigma;
};

/// The inputs are boxes and scores, then `limits` integers, then floats.
void check_operands(Inference& node, size_t limits) {
  for (size_t index = 0; index < node.input_count(); ++index) {
    const DType wanted = index >= 2 && index < 2 + limits ? DType::int32 : DType::float32;
    if (node.dtype(index) != wanted)
      fail<ModelError>("input {} must be {}, not {}", index, name_of(wanted), name_of(node.dtype(index)));
    if (index >= 2) node.shape(index, 0);
  }
}

/// Takes the inputs of NonMaxSuppressionV5, and gives its indices and scores without padding.
class SoftSuppression final : public data::Selection {
  void check(Inference& node) override {
    node.output(0).dtype = DType::int32;
    check_operands(node, 1);
    const Shape boxes = node.shape(0, 2);
    node.require(equal(boxes[1], 4), "a box has 4 coordinates");
    count_ = layout::same_dim(node, boxes[0], node.shape(1, 1)[0], "each box needs one score");
  }

  void infer_shapes(Inference& node) override {
    const Expr kept = data::size_between(node, "it counts the boxes that are kept", 0, count_);
    node.set_output(0, DType::int32, {kept});
    node.set_output(1, DType::float32, {kept});
  }

  std::vector<Tensor> compute(std::span<const Tensor> inputs) const override {
    const Suppression suppression(*inputs[2].data<std::int32_t>(), *inputs[3].data<float>(),
                                  *inputs[4].data<float>(), *inputs[5].data<float>());
    const float* boxes = inputs[0].data<float>();
    std::vector<int64_t> indices;
    std::vector<double> scores;
    for (const Candidate& kept : suppression.choose(inputs[1].size(), boxes, 4, inputs[1].data<float>(), 1)) {
      indices.push_back((kept.box - boxes) / 4);
      scores.push_back(kept.score);
    }
    const Dims shape(1, std::ssize(indices));
    return {tensor_of_ints(DType::int32, shape, indices), tensor_of_doubles(DType::float32, shape, scores)};
  }

  Expr count_;
};

class CombinedSuppression final : public data::Selection {
  void check(Inference& node) override {
    pad_per_class_ = node.attributes().get_flag("pad_per_class");
    clips_ = node.attributes().get_flag("clip_boxes", true);
    check_operands(node, 2);
    const Shape boxes = node.shape(0, 4);
    const Shape scores = node.shape(1, 3);
    batch_ = layout::same_dim(node, boxes[0], scores[0], "the batch dims must agree");
    node.require(equal(boxes[1], scores[1]), "each box needs one score a class");
    node.require(logical_or(equal(boxes[2], 1), equal(boxes[2], scores[2])),
                 "the classes must share their boxes, or each have their own");
    node.require(equal(boxes[3], 4), "a box has 4 coordinates");
    const Expr per_class = node.ints(2)[0];
    const Expr total = node.ints(3)[0];
    for (const Expr limit : {per_class, total})
      node.require(less_equal(1, limit), "a limit must be positive");
    slots_ = pad_per_class_ ? min(total, per_class * scores[2]) : total;
  }

  void infer_shapes(Inference& node) override {
    node.set_output(0, DType::float32, {batch_, slots_, 4});
    for (const size_t index : {1, 2}) node.set_output(index, DType::float32, {batch_, slots_});
    node.set_output(3, DType::int32, {batch_});
  }

  std::vector<Tensor> compute(std::span<const Tensor> inputs) const override {
    const Suppression suppression(*inputs[2].data<std::int32_t>(), *inputs[4].data<float>(),
                                  *inputs[5].data<float>(), 0);
    const int64_t batch = inputs[1].shape()[0];
    int64_t slots = *inputs[3].data<std::int32_t>();
    if (pad_per_class_) slots = std::min(slots, checked_mul(suppression.most, inputs[1].shape()[2]));
    const Tensor boxes(DType::float32, {batch, slots, 4});
    const Tensor scores(DType::float32, {batch, slots});
    const Tensor labels(DType::float32, {batch, slots});
    const Tensor counts(DType::int32, {batch});
    for (const Tensor& padded : {boxes, scores, labels})
      std::fill_n(padded.data<float>(), padded.size(), 0.0f);
    for (int64_t image = 0; image < batch; ++image) {
      const std::vector<Candidate> best = choose(suppression, inputs[0], inputs[1], image);
      const int64_t count = std::min<int64_t>(slots, std::ssize(best));
      counts.data<std::int32_t>()[image] = static_cast<std::int32_t>(count);
      for (int64_t i = 0, slot = image * slots; i < count; ++i, ++slot) {
        std::transform(best[i].box, best[i].box + 4, boxes.data<float>() + 4 * slot,
                       [&](float x) { return clips_ ? std::clamp(x, 0.0f, 1.0f) : x; });
        scores.data<float>()[slot] = best[i].score;
        labels.data<float>()[slot] = static_cast<float>(best[i].label);
      }
    }
    return {boxes, scores, labels, counts};
  }

  /// What all classes keep of one image, the best first.
  static std::vector<Candidate> choose(const Suppression& suppression, const Tensor& boxes,
                                       const Tensor& scores, int64_t image) {
    const int64_t count = scores.shape()[1];
    const int64_t classes = scores.shape()[2];
    const int64_t variants = boxes.shape()[2];
    std::vector<Candidate> all;
    for (int64_t label = 0; label < classes && count > 0; ++label) {
      const float* first_box = boxes.data<float>() + (image * count * variants + label % variants) * 4;
      const float* first_score = scores.data<float>() + image * count * classes + label;
      for (const Candidate& kept : suppression.choose(count, first_box, variants * 4, first_score, classes))
        all.push_back({.score = kept.score, .box = kept.box, .label = label});
    }
    std::stable_sort(all.begin(), all.end(),
                     [](const Candidate& a, const Candidate& b) { return a.score > b.score; });
    return all;
  }

  bool pad_per_class_ = false;
  bool clips_ = true;
  Expr batch_;
  Expr slots_;
};

ValueId float_input(Expander& x, size_t index, int rank, std::string_view name) {
  return x.cast(x.with_rank(x.input(index), rank, name), DType::float32);
}

/// Sets the outputs to `lists`, padded if the node asks for it, and the next output to their true length.
void set_lists(Expander& x, const ValueIds& lists) {
  const Expr count = x.shape(lists[0])[0];
  x.set_output(lists.size(), x.cast(x.integer(count), DType::int32));
  for (size_t index = 0; index < lists.size(); ++index) {
    ValueId list = lists[index];
    if (x.attributes().get_flag("pad_to_max_output_size")) {
      const Expr most = x.ints(x.input(2))[0];
      x.require(less_equal(0, most), "'max_output_size' must not be negative");
      list = x.narrow(x("Pad", {list, x.list({0, most})}), 0, 0, most);
    }
    x.set_output(index, list);
  }
}

/// Versions 1 to 4. Each added an input or an output.
void hard_suppression(Expander& x) {
  const ValueId boxes = float_input(x, 0, 2, "boxes");
  const ValueId scores = float_input(x, 1, 1, "scores");
  const ValueId most = x.cast(x.with_rank(x.input(2), 0, "max_output_size"), DType::int64);
  const ValueId overlap = x.input_count() > 3
                              ? float_input(x, 3, 0, "iou_threshold")
                              : x.number(DType::float32, x.attributes().get_float("iou_threshold", 0.5f));
  const ValueId least_score = x.input_count() > 4
                                  ? float_input(x, 4, 0, "score_threshold")
                                  : x.number(DType::float32, std::numeric_limits<float>::lowest());
  const ValueId rows =
      x("NonMaxSuppression", {x("Unsqueeze", {boxes, x.list({0})}), x("Unsqueeze", {scores, x.list({0, 1})}),
                              most, overlap, least_score});
  set_lists(x, {x.cast(x("Squeeze", {x.narrow(rows, 1, 2, 1), x.list({1})}), DType::int32)});
}

void soft_suppression(Expander& x) {
  const ValueIds inputs{float_input(x, 0, 2, "boxes"),
                        float_input(x, 1, 1, "scores"),
                        x.with_rank(x.input(2), 0, "max_output_size"),
                        float_input(x, 3, 0, "iou_threshold"),
                        float_input(x, 4, 0, "score_threshold"),
                        float_input(x, 5, 0, "soft_nms_sigma")};
  const ValueIds kept = x.add_node("lamina.SoftSuppression", inputs, {}, 2);
  set_lists(x, {kept[0], x.cast(kept[1], x.dtype(x.input(1)))});
}

}  // namespace

void register_suppression(Registry& registry) {
  registry.add<SoftSuppression>("lamina.SoftSuppression", {6, 6, 2});
  registry.add<CombinedSuppression>("tf.CombinedNonMaxSuppression", {6, 6, 4});
  registry.add<Expansion>("tf.NonMaxSuppression", {3, 3}, hard_suppression);
  registry.add<Expansion>("tf.NonMaxSuppressionV2", {4, 4}, hard_suppression);
  registry.add<Expansion>("tf.NonMaxSuppressionV3", {5, 5}, hard_suppression);
  registry.add<Expansion>("tf.NonMaxSuppressionV4", {5, 5, 2}, hard_suppression);
  registry.add<Expansion>("tf.NonMaxSuppressionV5", {6, 6, 3}, soft_suppression);
}

}  // namespace lamina::ops::tensorflow
