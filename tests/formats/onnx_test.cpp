// The form of the imported graph. What imported models compute is tested in tests/python/test_import.py.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <protozero/pbf_writer.hpp>
#include <random>

#include "base/tensor.h"
#include "formats/import.h"

namespace lamina::formats {
namespace {

using Names = std::vector<std::string>;

// Encoded messages are built by joining encoded fields.
std::string field(std::uint32_t number, const std::string& bytes) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_string(number, bytes);
  return encoded;
}

std::string field(std::uint32_t number, int64_t value) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_int64(number, value);
  return encoded;
}

std::string node(const std::string& op, const Names& inputs, const std::string& output,
                 const std::string& more = "") {
  std::string encoded;
  for (const std::string& name : inputs) encoded += field(1, name);
  return field(1, encoded + field(2, output) + field(4, op) + more);
}

std::string attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + value);
}
std::string input(const std::string& name) {
  return field(11, field(1, name) + field(2, field(1, field(1, 1))));
}
std::string output(const std::string& name) { return field(12, field(1, name)); }

std::string float_initializer(const std::string& name, int64_t count) {
  return field(5, field(1, count) + field(2, 1) + field(8, name) + field(9, std::string(4 * count, '\0')));
}

std::string branch(const std::string& condition, const std::string& result, const std::string& then_graph,
                   const std::string& else_graph) {
  return node(
      "If", {condition}, result,
      attribute("else_branch", field(6, else_graph)) + attribute("then_branch", field(6, then_graph)));
}

std::string model(const std::string& graph, int64_t opset = 21) {
  return field(1, 10) + field(7, graph) + field(8, field(2, opset));
}

Graph load(std::string encoded) {
  const auto owner = std::make_shared<std::string>(std::move(encoded));
  return import_model({*owner, owner}, {});
}

Names labels(const Graph& graph) {
  Names result;
  for (const Node& each : graph.nodes) result.push_back(each.label);
  return result;
}

TEST(OnnxImport, MovesOnlyTheNodesThatComeTooLate) {
  const Graph graph =
      load(model(input("x") + node("Abs", {"x"}, "a", field(3, "first")) + node("Add", {"a", "c"}, "b") +
                 node("Neg", {"x"}, "c") + node("Exp", {"x"}, "d") + output("b")));
  EXPECT_EQ(labels(graph), (Names{"Abs 'first'", "Neg 'c'", "Add 'b'", "Exp 'd'"}));
}

TEST(OnnxImport, SortsALongChainThatIsBackwards) {
  constexpr int kLength = 100'000;
  std::string chain = input("0") + output(std::to_string(kLength));
  for (int index = kLength; index > 0; --index) {
    chain += node("Relu", {std::to_string(index - 1)}, std::to_string(index));
  }
  const Graph graph = load(model(chain));
  ASSERT_EQ(graph.nodes.size(), kLength);
  for (int index = 1; index < kLength; ++index) {
    ASSERT_EQ(graph.nodes[index].inputs[0], graph.nodes[index - 1].outputs[0]);
  }
}

TEST(OnnxImport, NeverTouchesTheWeights) {
  constexpr size_t kPage = size_t{64} << 10;
  const std::string encoded = model(float_initializer("w", kPage) + input("w") + output("w"));
  void* memory = ::mmap(nullptr, encoded.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* bytes = static_cast<char*>(memory);
  encoded.copy(bytes, encoded.size());
  ASSERT_EQ(::mprotect(bytes + kPage, 3 * kPage, PROT_NONE), 0);

  const Graph graph = import_model({{bytes, encoded.size()}, nullptr}, {});
  EXPECT_TRUE(graph.inputs.empty());
  const char* weights = graph.values[graph.outputs[0]].constant.data<char>();
  EXPECT_TRUE(weights > bytes && weights < bytes + kPage);
  ::munmap(memory, encoded.size());
}

TEST(OnnxImport, PassesCapturesThroughEveryLevel) {
  const std::string inner = branch("c", "t", node("Neg", {"w"}, "n") + output("n"), output("x"));
  const Graph graph = load(model(input("c") + input("x") + float_initializer("w", 1) +
                                 branch("c", "y", inner + output("t"), output("x")) + output("y")));
  const Node& outer = graph.nodes[0];
  ASSERT_EQ(outer.captures, 3);
  Names passed;
  for (const ValueId id : outer.inputs) passed.push_back(graph.values[id].name);
  EXPECT_EQ(passed, (Names{"c", "x", "c", "w"}));

  const Graph& then_graph = *outer.subgraphs[0];
  const Graph& else_graph = *outer.subgraphs[1];
  ASSERT_EQ(then_graph.inputs.size(), 3);
  ASSERT_EQ(else_graph.inputs.size(), 3);
  EXPECT_EQ(else_graph.outputs[0], else_graph.inputs[0]);
  EXPECT_EQ(then_graph.nodes[0].inputs,
            (ValueIds{then_graph.inputs[1], then_graph.inputs[0], then_graph.inputs[2]}));
}

TEST(OnnxImport, BoundsTheNestingOfSubgraphs) {
  std::string graph = output("c");
  for (int depth = 0; depth < 100; ++depth) graph = branch("c", "y", graph, output("c")) + output("y");
  EXPECT_THROW(load(model(input("c") + graph)), UnsupportedError);
}

TEST(OnnxImport, TurnsOldAttributesIntoUnnamedInputs) {
  const Graph graph = load(
      model(input("x") + node("Unsqueeze", {"x"}, "y", attribute("axes", field(8, 2))) + output("y"), 11));
  const Node& unsqueeze = graph.nodes[0];
  EXPECT_FALSE(unsqueeze.attributes.has("axes"));
  const Value& axes = graph.values[unsqueeze.input(1)];
  EXPECT_EQ(axes.name, "");
  EXPECT_EQ(to_ints(axes.constant), std::vector<int64_t>{2});
}

TEST(OnnxImport, DamageGivesAnErrorOrAWellFormedGraph) {
  const std::string intact =
      model(input("c") + input("x") + float_initializer("w", 2) +
                node("Clip", {"x"}, "z", attribute("min", field(20, 1))) +
                branch("c", "y", node("Add", {"z", "w"}, "n") + output("n"), output("x")) + output("y"),
            9);
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string damaged = intact;
    damaged[random() % damaged.size()] = static_cast<char>(random() % (round % 2 == 0 ? 256 : 16));
    try {
      const Graph graph = load(damaged);
      for (const Node& each : graph.nodes) {
        for (const ValueId id : each.inputs) ASSERT_LT(id, std::ssize(graph.values));
      }
      for (const ValueId id : graph.outputs) ASSERT_TRUE(id >= 0 && id < std::ssize(graph.values));
    } catch (const Error& error) {
      ASSERT_EQ(std::string(error.what()).find("internal error"), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace lamina::formats
