// A graph does not say what outputs its operators have, so those with several are listed here.

#include "formats/tensorflow/outputs.h"

#include <algorithm>

#include "base/error.h"
#include "formats/tensorflow/importer.h"

namespace lamina::formats::tensorflow {
namespace {

constexpr int64_t kMostOutputs = 1 << 16;

struct Row {
  std::string_view op;
  std::string_view text;
};

constexpr std::string_view kBatchNorm = "y batch_mean batch_variance reserve_space_1 reserve_space_2";
constexpr std::string_view kLstm = "i cs f o ci co h";

/// The names of the outputs.
constexpr Row kNamed[] = {
    {"Assert", ""},
    {"AssignAddVariableOp", ""},
    {"AssignSubVariableOp", ""},
    {"AssignVariableOp", ""},
    {"BlockLSTM", kLstm},
    {"BlockLSTMV2", kLstm},
    {"BroadcastGradientArgs", "r0 r1"},
    {"CombinedNonMaxSuppression", "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
    {"ControlTrigger", ""},
    {"DisableCopyOnRead", ""},
    {"FusedBatchNorm", kBatchNorm},
    {"FusedBatchNormV2", kBatchNorm},
    {"FusedBatchNormV3", "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"GRUBlockCell", "r u c h"},
    {"LSTMBlockCell", kLstm},
    {"ListDiff", "out idx"},
    {"MaxPoolWithArgmax", "output argmax"},
    {"Merge", "output value_index"},
    {"NoOp", ""},
    {"NonMaxSuppressionV4", "selected_indices valid_outputs"},
    {"NonMaxSuppressionV5", "selected_indices selected_scores valid_outputs"},
    {"PrintV2", ""},
    {"RefMerge", "output value_index"},
    {"RefSwitch", "output_false output_true"},
    {"SoftmaxCrossEntropyWithLogits", "loss backprop"},
    {"SparseSoftmaxCrossEntropyWithLogits", "loss backprop"},
    {"Switch", "output_false output_true"},
    {"TensorArrayCloseV3", ""},
    {"TensorArrayConcatV3", "value lengths"},
    {"TensorArrayV3", "handle flow"},
    {"TensorListConcat", "tensor lengths"},
    {"TensorListConcatV2", "tensor lengths"},
    {"TensorListPopBack", "output_handle tensor"},
    {"TopK", "values indices"},
    {"TopKV2", "values indices"},
    {"Unique", "y idx"},
    {"UniqueV2", "y idx"},
    {"UniqueWithCounts", "y idx count"},
    {"UniqueWithCountsV2", "y idx count"},
};

/// The attribute that counts a list of outputs, or gives their types.
constexpr Row kCounted[] = {
    {"Case", "Tout"},
    {"DynamicPartition", "num_partitions"},
    {"IdentityN", "T"},
    {"If", "Tout"},
    {"IteratorGetNext", "output_types"},
    {"PartitionedCall", "Tout"},
    {"ShapeN", "N"},
    {"Split", "num_split"},
    {"SplitV", "num_split"},
    {"StatefulPartitionedCall", "Tout"},
    {"StatelessCase", "Tout"},
    {"StatelessIf", "Tout"},
    {"StatelessWhile", "T"},
    {"Unpack", "num"},
    {"While", "T"},
    {"_SwitchN", "num_outs"},
};

std::optional<std::string_view> find_row(std::span<const Row> rows, std::string_view op) {
  const auto found = std::ranges::find(rows, op, &Row::op);
  return found == rows.end() ? std::nullopt : std::optional(found->text);
}

std::optional<std::vector<std::string_view>> output_names(const GraphDef& source, const NodeDef& node) {
  std::vector<std::string_view> names;
  if (const auto function = source.functions.find(node.op); function != source.functions.end()) {
    for (const FunctionDef::Argument& output : function->second.outputs) names.push_back(output.name);
    return names;
  }
  std::optional<std::string_view> rest = find_row(kNamed, node.op);
  if (!rest) return std::nullopt;
  for (; !rest->empty(); rest->remove_prefix(std::min(names.back().size() + 1, rest->size())))
    names.push_back(rest->substr(0, rest->find(' ')));
  return names;
}

}  // namespace

int output_count(const GraphDef& source, const NodeDef& node) {
  if (const auto names = output_names(source, node)) return static_cast<int>(names->size());
  const std::optional<std::string_view> attribute = find_row(kCounted, node.op);
  if (!attribute) return 1;
  const AttrValue value = find_attr(node.attrs, *attribute);
  const int64_t count = value.ints.empty() ? std::ssize(value.types) : value.ints[0];
  if (count < 0 || count > kMostOutputs)
    fail<ModelError>("{} '{}' cannot have {} outputs", node.op, node.name, count);
  return static_cast<int>(count);
}

int first_output(const GraphDef& source, const NodeDef& node, std::string_view name) {
  const auto names = output_names(source, node);
  if (!names) return 0;
  const auto found = std::ranges::find(*names, name);
  if (found == names->end()) fail<ModelError>("{} '{}' has no output '{}'", node.op, node.name, name);
  return static_cast<int>(found - names->begin());
}

}  // namespace lamina::formats::tensorflow
