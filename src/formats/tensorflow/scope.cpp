#include "formats/tensorflow/scope.h"

#include <algorithm>

#include "base/error.h"

namespace lamina::formats::tensorflow {
namespace {

constexpr int kDeepest = 64;
/// Calls are inlined, so a small file can stand for a huge graph.
constexpr int64_t kMostNodes = 1'000'000;

/// Each output is the input at its place.
constexpr std::string_view kForwarders[] = {"DebugGradientIdentity",
                                            "DeepCopy",
                                            "GuaranteeConst",
                                            "Identity",
                                            "IdentityN",
                                            "LoopCond",
                                            "Merge",
                                            "PlaceholderWithDefault",
                                            "PreventGradient",
                                            "Print",
                                            "RefIdentity",
                                            "RefMerge",
                                            "Snapshot",
                                            "StopGradient"};

/// The type of one of the node's attributes, if Lamina has no such tensors.
std::optional<int64_t> foreign_type(const NodeDef& node) {
  for (const auto& [name, encoded] : node.attrs) {
    if (name.starts_with('_') || name == "value") continue;
    for (const int64_t type : parse_attr(encoded).types) {
      if (dtype_of(type) == DType::undefined) return type;
    }
  }
  return std::nullopt;
}

}  // namespace

AttrMap Instance::resolved(AttrMap given) const {
  if (attrs.empty()) return given;
  for (auto& [name, encoded] : given) {
    const std::string_view wanted = parse_attr(encoded).placeholder;
    const auto found = std::ranges::find(attrs, wanted, &AttrMap::value_type::first);
    if (!wanted.empty() && found != attrs.end()) encoded = found->second;
  }
  return given;
}

Scope::Nesting::Nesting(Import& import, const std::string& label) : import_(import) {
  if (import.depth >= kDeepest) {
    fail<UnsupportedError>(
        "{}: calls, loops and branches nest more than {} deep; a function may not call itself",
        label.substr(0, 200), kDeepest);
  }
  ++import.depth;
}

Items Scope::results() {
  Items items;
  for (const Edge edge : wiring_.results()) {
    if (wiring_.region_of(edge) != region_) {
      fail<InputError>("'{}' lies inside a loop or a branch, so it cannot be an output",
                       wiring_[edge.vertex].node->name);
    }
    items.push_back(item(edge));
  }
  for (const int vertex : wiring_.control_results()) import_with_inputs(vertex);
  return items;
}

Item Scope::item(Edge edge) {
  const Vertex& vertex = wiring_[edge.vertex];
  if (!vertex.region->is_within(region_)) return block_.reach(outer_->item(edge));
  import_with_inputs(edge.vertex);
  const std::optional<Items>& outputs = met_.at(edge.vertex);
  if (!outputs)
    fail<UnsupportedError>("the loops and branches around '{}' depend on each other", vertex.node->name);
  if (edge.port >= std::ssize(*outputs))
    fail<ModelError>("{} '{}' has no output {}", vertex.node->op, vertex.node->name, edge.port);
  return (*outputs)[edge.port];
}

// The walk passes through inner regions without importing them, so what they read from this one is there
// before their own scopes ask for it, and recursion is only as deep as the nesting.
void Scope::import_with_inputs(int root) {
  std::vector<std::pair<int, size_t>> stack;
  const auto open = [&](int index) {
    if (!wiring_[index].region->is_within(region_)) {
      outer_->import_with_inputs(index);
    } else if (met_.try_emplace(index).second) {
      stack.emplace_back(index, 0);
    }
  };
  for (open(root); !stack.empty();) {
    const int index = stack.back().first;
    const size_t next = stack.back().second++;
    const Vertex& vertex = wiring_[index];
    const bool is_own = vertex.region == region_;
    const size_t inputs = is_own && vertex.role == Role::loop_merge ? 0 : vertex.inputs.size();
    if (next < vertex.controls.size()) {
      open(vertex.controls[next]);
    } else if (next < vertex.controls.size() + inputs) {
      open(vertex.inputs[next - vertex.controls.size()].vertex);
    } else {
      stack.pop_back();
      if (is_own) import_vertex(index);
    }
  }
}

void Scope::import_vertex(int index) {
  const Vertex& vertex = wiring_[index];
  if (vertex.node == nullptr) {
    met_[index] = Items{block_.reach(instance_.arguments[index - wiring_.first_argument()])};
    return;
  }
  if (++import_.nodes > kMostNodes)
    fail<UnsupportedError>("with its functions inlined, the graph has more than {} nodes", kMostNodes);
  Site site{block_, import_.file, *vertex.node, instance_.prefix + std::string(vertex.node->name)};
  site.node.attrs = instance_.resolved(std::move(site.node.attrs));
  site.label = text("{} '{}'", site.node.op, site.name);
  site.output_count = static_cast<size_t>(std::max(output_count(import_.source, site.node), vertex.ports));
  if (vertex.group == nullptr || vertex.role == Role::loop_switch) {
    for (const Edge edge : vertex.inputs) site.inputs.push_back(item(edge));
  }
  const auto first_new = static_cast<ValueId>(block_.graph.values.size());
  Items items = translate(index, site);
  if (names_) give_names(site, items, first_new);
  met_[index] = std::move(items);
}

Items Scope::translate(int index, const Site& site) {
  const Vertex& vertex = wiring_[index];
  switch (vertex.role) {
    case Role::plain: break;
    case Role::loop_switch:
    case Role::branch_switch:
      return Items(site.node.op == "_SwitchN" ? site.output_count : 2, site.inputs[0]);
    case Role::enter:
    case Role::next_iteration: return site.inputs;
    default: {
      Items items{group_result(vertex, site)};
      if (vertex.ports > 1) items.push_back(site.add_unsupported("whose index is read")[0]);
      return items;
    }
  }
  if (std::optional<Items> items = import_source(index, site)) return *std::move(items);
  if (std::ranges::find(kForwarders, site.node.op) != std::end(kForwarders)) return site.inputs;
  if (site.node.op == "_SwitchN") return {site.input(0)};  // It has only one side.
  if (std::optional<Items> items = import_caller(site)) return *std::move(items);
  if (std::optional<Items> items = import_list_operator(site)) return *std::move(items);
  if (std::optional<Items> items = import_complex_operator(site)) return *std::move(items);
  if (site.output_count == 0) return {};
  if (const std::optional<int64_t> type = foreign_type(site.node))
    return site.add_unsupported(text("on {}", type_name(*type)));

  if (site.node.op == "Const") {
    const std::vector<std::string_view> value = site.attr("value").tensors;
    if (value.empty()) fail<ModelError>("{}: it has no value", site.label);
    return {block_.tensor(block_.graph.add_constant(read_tensor(value[0], import_.file)))};
  }
  ValueIds operands;
  for (size_t input = 0; input < site.inputs.size(); ++input) operands.push_back(site.value(input));
  return site.tensors(site.add_as_is(std::move(operands)));
}

void Scope::give_names(const Site& site, Items& items, ValueId first_new) {
  for (size_t port = 0; port < items.size(); ++port) {
    if (items[port].kind != Item::Kind::tensor) continue;
    ValueId& value = (items[port] = block_.reach(items[port])).parts[0];
    if (value < first_new || !block_.graph.values[value].name.empty()) value = site.add("Identity", {value});
    block_.graph.values[value].name = text("{}:{}", site.name, port);
  }
}

}  // namespace lamina::formats::tensorflow
