// The conversion operator, against the slices that formats map and the weights that kernels pack.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "compile/analysis.h"
#include "graph/storage_format.h"
#include "kernels/copy.h"
#include "kernels/dense/matmul.h"
#include "kernels/dense/weights.h"
#include "ops/evaluate.h"

namespace lamina {
namespace {

using Sizes = std::vector<int64_t>;

Tensor counting(const Sizes& shape) {
  Tensor tensor(DType::float32, shape);
  std::iota(tensor.data<float>(), tensor.data<float>() + tensor.size(), 1.0F);
  return tensor;
}

Tensor converted(const Tensor& tensor, const StorageFormat& format) {
  Graph graph;
  graph.outputs = {graph.add_value()};
  const Attributes attributes{
      {"format", format.name()}, {"block", format.block()}, {"groups", format.groups()}};
  graph.nodes.push_back(
      {"lamina.ToFormat", "ToFormat", {graph.add_constant(tensor)}, {graph.outputs[0]}, attributes});
  const compile::Analysis analysis(graph, {});
  const ops::OutputSpec spec{tensor.dtype(), format.stored_shape(tensor.shape())};
  return ops::evaluate(static_cast<const ops::PlannedOperator&>(*analysis.facts.nodes[0].op), {tensor},
                       {&spec, 1}, {})[0];
}

Tensor sliced(const Tensor& tensor, BoxSpan box) {
  return kernels::contiguous(Tensor::borrow(tensor.dtype(), to_vector(extents(box)),
                                            tensor.data<float>() + view_of(tensor).offset_of(box),
                                            tensor.strides(), tensor.owner()));
}

void check_random_slice(const StorageFormat& format, std::mt19937& random) {
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  Sizes shape;
  Box box;
  for (int axis = 0; axis < format.rank(); ++axis) {
    shape.push_back(1 + below(format.stored_axes(axis).size() > 1 ? 50 : 4));
    const int64_t begin = below(shape.back());
    box.push_back({begin, begin + 1 + below(shape.back() - begin)});
  }
  const Box stored = format.stored_box(shape, box);
  const Box widened = format.logical_box(shape, stored);
  EXPECT_TRUE(contains(widened, box));
  EXPECT_EQ(format.stored_box(shape, widened), stored);

  const Tensor tensor = counting(shape);
  const Tensor expected = converted(sliced(tensor, widened), format);
  const Tensor actual = sliced(converted(tensor, format), stored);
  EXPECT_EQ(actual.shape(), expected.shape());
  EXPECT_EQ(to_doubles(actual), to_doubles(expected));
}

TEST(Conversion, CommutesWithSlicing) {
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  std::vector<std::string> unmapped;
  for (const std::string& name : StorageFormat::names()) {
    for (int rank = 1; rank <= 5; ++rank) {
      if (!StorageFormat::takes_rank(name, rank)) continue;
      SCOPED_TRACE(text("{} of rank {}", name, rank));
      const bool maps = StorageFormat::named(name, rank).maps_slices();
      if (!maps && std::ranges::count(unmapped, name) == 0) unmapped.push_back(name);
      for (int trial = 0; maps && trial < 20; ++trial)
        check_random_slice(StorageFormat::named(name, rank, trial % 2 == 0 ? 16 : 5), random);
    }
  }
  EXPECT_EQ(unmapped, (std::vector<std::string>{"FRACTAL_Z", "PACKED"}));
}

void expect_packs_as(const kernels::Weights& weights, const Tensor& tensor, const StorageFormat& format) {
  const kernels::PackedWeights packed(weights, [](int64_t count, FunctionRef<void(int64_t)> task) {
    for (int64_t index = 0; index < count; ++index) task(index);
  });
  const Tensor described = converted(tensor, format);
  ASSERT_EQ(kernels::PackedWeights::bytes(weights), byte_size(described));
  EXPECT_EQ(std::vector<double>(packed.data(), packed.data() + described.size()), to_doubles(described));
}

TEST(Conversion, PackedIsWhatThePackerWrites) {
  for (const int64_t groups : {1, 3}) {
    const Tensor filter = counting({21 * groups, 5, 2, 3});
    const Sizes& step = filter.strides();
    expect_packs_as({filter.data<std::byte>(),
                     groups,
                     21,
                     5,
                     21 * step[0],
                     step[0],
                     step[1],
                     {{2, step[2]}, {3, step[3]}}},
                    filter, StorageFormat::named("PACKED", 4, 0, groups));
  }
  const Tensor matrix = counting({7, 37});
  expect_packs_as(kernels::matmul_weights(view_of(matrix)), matrix, StorageFormat::named("PACKED_MATRIX", 2));
}

}  // namespace
}  // namespace lamina
