// TopKV2 without `sorted` promises no order, but a model's later results may depend on the one that it gives.

#include <algorithm>

#include "kernels/rows.h"
#include "ops/inference.h"
#include "ops/math/checks.h"
#include "ops/tensorflow/families.h"

namespace lamina::ops::tensorflow {
namespace {

/// A strided row of any dtype. Of two equal elements, the earlier counts as the larger.
struct Ranking {
  template <class T>
  static bool compare(const Ranking& row, int64_t a, int64_t b) {
    using Number = std::conditional_t<kIsHalf<T>, float, T>;
    const auto at = [&](int64_t i) {
      return static_cast<Number>(reinterpret_cast<const T*>(row.start)[i * row.stride]);
    };
    return at(a) > at(b) || (!(at(a) < at(b)) && a < b);
  }
  bool operator()(int64_t a, int64_t b) const { return is_larger(*this, a, b); }

  const std::byte* start;
  int64_t stride;
  bool (*is_larger)(const Ranking&, int64_t, int64_t);
};

/// Leaves the indices of the `k` largest of `length` elements in `heap`, which has room for one more.
void select_largest(const Ranking& ranking, int64_t length, int64_t k, int64_t* heap) {
  const int64_t first = std::min(k + 1, length);
  for (int64_t i = 0; i < first; ++i) heap[i] = i;
  std::make_heap(heap, heap + first, ranking);
  if (k == length) return std::sort_heap(heap, heap + k, ranking);
  std::pop_heap(heap, heap + first, ranking);
  for (int64_t i = first; i < length; ++i) {
    if (!ranking(i, heap[0])) continue;
    std::pop_heap(heap, heap + k, ranking);
    heap[k - 1] = i;
    std::push_heap(heap, heap + k, ranking);
  }
}

/// The indices of the k largest elements of each row, as they lie in a heap that has seen them in turn.
class HeapOrder final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    node.output(0).dtype = DType::int64;
    check_domain(node.dtype(0), Domain::numbers);
    Shape shape = node.shape(0);
    axis_ = Inference::axis(-1, node.rank(0));
    const std::vector<Expr> k = node.ints(1);
    if (k.size() != 1) fail<ModelError>("'k' must be one number");
    node.require(sym::less_equal(0, k[0]), "'k' must not be negative");
    node.require(sym::less_equal(k[0], shape[axis_]), "'k' must not exceed the last dim");
    shape[axis_] = k[0];
    node.set_output(0, DType::int64, shape);
  }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override {
    map.keep_whole(axis_);
    for (int axis = 0; axis < axis_; ++axis) map.input(0)[axis] = AxisUse::same(axis);
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const int64_t k = operands.outputs[0].shape[axis_];
    const auto rows = static_cast<double>(volume(box.first(axis_)));
    return {.cycles = rows * static_cast<double>(8 * operands.inputs[0].shape[axis_] + 100 * k),
            .scratch_bytes = checked_mul(k + 1, sizeof(int64_t))};
  }

  void run(const Call& call) const override {
    const View& input = call.inputs[0];
    const View& output = call.outputs[0];
    const auto is_larger = visit_dtype(input.dtype, []<class T>(T) { return &Ranking::compare<T>; });
    auto* heap = reinterpret_cast<int64_t*>(call.scratch);
    const int64_t k = output.shape[axis_];
    const auto rank_row = [&](const kernels::Rows<2>::Offsets& at) {
      const Ranking ranking{input.origin + at[1] * size_of(input.dtype), input.strides[axis_], is_larger};
      select_largest(ranking, input.shape[axis_], k, heap);
      for (int64_t i = 0; i < k; ++i) output.data<int64_t>()[at[0] + i * output.strides[axis_]] = heap[i];
    };
    kernels::Rows<2>(call.box.first(axis_), {output.strides, input.strides}).for_each(rank_row, 0);
  }

 private:
  int axis_ = 0;
};

}  // namespace

void register_heap_order(Registry& registry) { registry.add<HeapOrder>("lamina.HeapOrder", {2, 2}); }

}  // namespace lamina::ops::tensorflow
