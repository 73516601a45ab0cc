#include "compile/fusion/product.h"

#include <array>

#include "compile/fusion/match.h"

namespace lamina::compile::fusion {
namespace {

struct Names {
  std::string_view plain;
  std::string_view fused;
};

/// By kind.
constexpr std::array<Names, 3> kNames{{{"Conv", "lamina.FusedConv"},
                                       {"ConvTranspose", "lamina.FusedConvTranspose"},
                                       {"MatMul", "lamina.FusedMatMul"}}};

}  // namespace

std::optional<Product> Product::of(const Rewriter& graph, ValueId value) {
  const Node* node = sole_producer(graph, value);
  if (node == nullptr || !is_float32(graph, value)) return std::nullopt;
  const auto* names = std::find_if(kNames.begin(), kNames.end(), [&](const Names& entry) {
    return node->op == entry.plain || node->op == entry.fused;
  });
  if (names == kNames.end() || shape_of(graph, node->inputs[1]).size() < 2) return std::nullopt;
  Product product{.kind = static_cast<Kind>(names - kNames.begin()),
                  .label = node->label,
                  .shape = shape_of(graph, value),
                  .attributes = node->attributes,
                  .input = node->input(0),
                  .weights = node->input(1),
                  .bias = node->input(2),
                  .residual = node->input(3),
                  .slope = node->input(4)};
  if (node->op == names->plain) {
    for (const char* ignored : {"alpha", "activation"}) product.attributes.erase(ignored);
  }
  return product;
}

ValueId Product::add_to(Rewriter& graph) const {
  ValueIds inputs{input, weights, bias, residual, slope};
  while (inputs.back() == kNoValue) inputs.pop_back();
  graph.set_label(label);
  return graph.add(std::string(kNames[static_cast<size_t>(kind)].fused), std::move(inputs), attributes);
}

}  // namespace lamina::compile::fusion
