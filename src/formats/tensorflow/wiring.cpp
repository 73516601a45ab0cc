#include "formats/tensorflow/wiring.h"

#include <algorithm>

#include "base/error.h"
#include "formats/tensorflow/importer.h"
#include "formats/tensorflow/outputs.h"

namespace lamina::formats::tensorflow {
namespace {

constexpr int kMostPorts = 1 << 16;
constexpr int kDeepestRegion = 64;

std::string_view plain_op(const NodeDef* node) {
  if (node == nullptr) return {};
  return node->op.starts_with("Ref") ? node->op.substr(3) : node->op;
}

/// 0 for any node but the Switch of a lowered Case.
int cases_of(const GraphDef& source, const NodeDef* node) {
  return plain_op(node) == "_SwitchN" ? output_count(source, *node) : 0;
}

int sides_of(int cases) { return cases == 0 ? 2 : cases; }

[[noreturn]] void refuse_structure(const NodeDef& node) {
  fail<UnsupportedError>("{} '{}' joins control flow in a way that neither tf.cond nor tf.while_loop writes",
                         node.op, node.name);
}

}  // namespace

Wiring::Wiring(const GraphDef& source, const FunctionDef* function,
               std::span<const std::string_view> arguments, std::span<const std::string_view> results)
    : source_(source),
      function_(function),
      nodes_(function != nullptr ? function->nodes : source.nodes),
      vertices_(nodes_.size() + arguments.size()),
      merges_before_(vertices_.size(), -1) {
  for (int index = 0; index < first_argument(); ++index) {
    vertices_[index].node = &nodes_[index];
    if (!by_name_.emplace(nodes_[index].name, index).second)
      fail<ModelError>("two nodes are named '{}'", nodes_[index].name);
  }
  for (const std::span<const std::string_view> names : {arguments, results}) {
    for (const std::string_view name : names) {
      if (function == nullptr && find(split_tensor_name(name).first) == nullptr)
        fail<InputError>("the model has no tensor named '{}'", name);
    }
  }
  for (int index = 0; index < std::ssize(arguments); ++index)
    arguments_.emplace(split_tensor_name(arguments[index]), first_argument() + index);

  std::vector<int> roots;
  for (const std::string_view name : results) roots.push_back(results_.emplace_back(resolve(name)).vertex);
  for (size_t index = 0; function != nullptr && index < function->control_results.size(); ++index)
    roots.push_back(control_results_.emplace_back(resolve(function->control_results[index]).vertex));
  for (size_t next = 0; next < roots.size(); ++next) visit_from(roots[next], roots);
}

const NodeDef* Wiring::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &nodes_[found->second];
}

Edge Wiring::resolve(std::string_view tensor) {
  auto [name, port] = split_tensor_name(tensor);
  if (const auto argument = arguments_.find({name, port}); argument != arguments_.end())
    return {argument->second};
  const size_t colon = function_ != nullptr ? name.find(':') : std::string_view::npos;
  const auto found = by_name_.find(name.substr(0, colon));
  if (found == by_name_.end() || port >= kMostPorts)
    fail<ModelError>("no node makes the tensor '{}'", tensor);
  if (colon != std::string_view::npos)
    port += first_output(source_, nodes_[found->second], name.substr(colon + 1));
  Vertex& vertex = vertices_[found->second];
  vertex.ports = std::max(vertex.ports, port + 1);
  return {found->second, port};
}

void Wiring::link(int index) {
  Vertex& vertex = vertices_[index];
  if (vertex.node == nullptr) return;
  for (const std::string_view input : vertex.node->inputs) {
    if (input.starts_with('^')) {
      const auto argument = arguments_.find({input.substr(1), 0});
      const auto found = by_name_.find(input.substr(1));
      if (argument != arguments_.end()) continue;
      if (found == by_name_.end()) fail<ModelError>("no node is named '{}'", input.substr(1));
      vertex.controls.push_back(found->second);
    } else if (vertex.inputs.empty() || (vertex.node->op != "Assert" && vertex.node->op != "Print")) {
      vertex.inputs.push_back(resolve(input));  // What those two would print is not needed.
    }
  }
  const auto comes_back = [&](Edge edge) { return plain_op(vertices_[edge.vertex].node) == "NextIteration"; };
  if (plain_op(vertex.node) != "Merge" || std::ranges::none_of(vertex.inputs, comes_back)) return;
  if (vertex.inputs.size() != 2) refuse_structure(*vertex.node);
  if (comes_back(vertex.inputs[0])) std::swap(vertex.inputs[0], vertex.inputs[1]);
  vertex.role = Role::loop_merge;
}

/// Places each vertex after its inputs. The edges that close loops are left for later.
void Wiring::visit_from(int root, std::vector<int>& later) {
  std::vector<std::pair<int, size_t>> stack;
  const auto open = [&](int index) {
    if (vertices_[index].region != nullptr) return;
    if (merges_before_[index] >= 0)
      fail<ModelError>("the graph has a cycle through '{}'", nodes_[index].name);
    merges_before_[index] = 0;
    link(index);
    stack.emplace_back(index, 0);
  };
  for (open(root); !stack.empty();) {
    const int index = stack.back().first;
    const size_t next = stack.back().second++;
    const Vertex& vertex = vertices_[index];
    if (vertex.role == Role::loop_merge && next == 1) {
      later.push_back(vertex.inputs[1].vertex);
    } else if (next < vertex.inputs.size()) {
      open(vertex.inputs[next].vertex);
    } else if (next < vertex.inputs.size() + vertex.controls.size()) {
      open(vertex.controls[next - vertex.inputs.size()]);
    } else {
      place(index);
      stack.pop_back();
    }
  }
}

Edge Wiring::origin(Edge edge) const {
  while (plain_op(vertices_[edge.vertex].node) == "Identity" && !vertices_[edge.vertex].inputs.empty())
    edge = vertices_[edge.vertex].inputs[0];
  return edge;
}

const Region* Wiring::inner(const Region& wanted) {
  if (wanted.depth > kDeepestRegion)
    fail<UnsupportedError>("loops and branches nest more than {} deep", kDeepestRegion);
  const Region*& found =
      region_by_key_[{wanted.outer, wanted.predicate, wanted.side, wanted.cases, wanted.frame}];
  if (found == nullptr) found = &regions_.emplace_back(wanted);
  return found;
}

const Region* Wiring::region_of(Edge edge) const {
  const Vertex& vertex = vertices_[edge.vertex];
  if (vertex.role != Role::branch_switch) return vertex.region;
  const int cases = cases_of(source_, vertex.node);
  return region_by_key_.at(
      {vertex.region, origin(vertex.inputs[1]), std::min(edge.port, sides_of(cases) - 1), cases, {}});
}

void Wiring::place(int index) {
  Vertex& vertex = vertices_[index];
  const std::string_view op = plain_op(vertex.node);
  const bool merges = op == "Merge" && vertex.inputs.size() > 1;
  const Region* region = whole();
  const auto follow = [&](int source, const Region* from) {
    merges_before_[index] = std::max(merges_before_[index], merges_before_[source] + (merges ? 1 : 0));
    if (merges || region->is_within(from)) return;
    if (!from->is_within(region)) refuse_structure(*vertex.node);
    region = from;
  };
  for (const Edge edge :
       std::span(vertex.inputs).first(vertex.role == Role::loop_merge ? 1 : vertex.inputs.size()))
    follow(edge.vertex, region_of(edge));
  for (const int control : vertex.controls) follow(control, vertices_[control].region);
  if (merges) return place_merge(index);

  vertex.region = region;
  const int cases = cases_of(source_, vertex.node);
  const bool is_switch = op == "Switch" || cases > 1;
  if (!is_switch && op != "Enter" && op != "Exit" && op != "NextIteration") return;
  if (vertex.inputs.size() != (is_switch ? 2 : 1)) refuse_structure(*vertex.node);
  if (op == "Enter") {
    const std::vector<std::string_view> frame = find_attr(vertex.node->attrs, "frame_name").strings;
    if (frame.empty() || frame[0].empty()) refuse_structure(*vertex.node);
    vertex.role = Role::enter;
    vertex.region = inner({.outer = region, .depth = region->depth + 1, .frame = frame[0]});
  } else if (op == "NextIteration") {
    vertex.role = Role::next_iteration;
  } else if (!is_switch || plain_op(vertices_[vertex.inputs[1].vertex].node) == "LoopCond") {
    join_loop(index);
  } else {
    vertex.role = Role::branch_switch;
    for (int side = 0; side < sides_of(cases); ++side)
      inner({region, region->depth + 1, origin(vertex.inputs[1]), side, cases});
  }
}

/// For a loop's Switch or Exit.
void Wiring::join_loop(int index) {
  Vertex& vertex = vertices_[index];
  const bool is_exit = vertex.inputs.size() == 1;
  const Vertex& source = vertices_[origin(vertex.inputs[0]).vertex];
  if (source.role != (is_exit ? Role::loop_switch : Role::loop_merge) || source.region != vertex.region)
    refuse_structure(*vertex.node);
  Group& loop = groups_.at({vertex.region, 0, {}});
  vertex.role = is_exit ? Role::exit : Role::loop_switch;
  vertex.group = &loop;
  vertex.member = source.member;
  if (is_exit) {
    vertex.region = vertex.region->outer;
  } else {
    if (loop.condition.vertex >= 0 && loop.condition != vertex.inputs[1]) refuse_structure(*vertex.node);
    loop.condition = vertex.inputs[1];
  }
}

void Wiring::place_merge(int index) {
  Vertex& vertex = vertices_[index];
  const Region* first = region_of(vertex.inputs[0]);
  std::tuple<const Region*, int, std::string_view> key{first, 0, {}};
  if (vertex.role == Role::loop_merge) {
    if (vertices_[vertex.inputs[0].vertex].role != Role::enter) refuse_structure(*vertex.node);
    vertex.region = first;
  } else {
    if (std::ssize(vertex.inputs) != sides_of(first->cases)) refuse_structure(*vertex.node);
    std::ranges::sort(vertex.inputs, {}, [&](Edge edge) { return region_of(edge)->side; });
    for (int side = 0; side < std::ssize(vertex.inputs); ++side) {
      const Region* each = region_of(vertex.inputs[side]);
      if (each->side != side || each->outer != first->outer || each->predicate != first->predicate ||
          each->cases != first->cases)
        refuse_structure(*vertex.node);
    }
    vertex.role = Role::branch_merge;
    vertex.region = first->outer;
    // Several tf.conds may share a predicate. Their name scopes tell them apart, and Merges at one depth
    // cannot depend on each other.
    key = {region_of(vertex.inputs[0]), merges_before_[index],
           vertex.node->name.substr(0, vertex.node->name.rfind('/') + 1)};
  }
  Group& group = groups_.try_emplace(key, Group{std::get<0>(key)}).first->second;
  vertex.group = &group;
  vertex.member = static_cast<int>(group.merges.size());
  group.merges.push_back(index);
}

}  // namespace lamina::formats::tensorflow
