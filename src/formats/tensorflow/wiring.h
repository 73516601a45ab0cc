#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "formats/tensorflow/messages.h"

namespace lamina::formats::tensorflow {

/// One output of a vertex.
struct Edge {
  int vertex = -1;
  int port = 0;

  auto operator<=>(const Edge&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// The part that a node plays in TensorFlow 1's control flow.
enum class Role : std::uint8_t {
  plain,
  enter,
  loop_merge,
  loop_switch,
  next_iteration,
  exit,
  branch_switch,
  branch_merge
};

/// The nodes that run together: all, those on one side of a predicate, or those of a loop's frame.
struct Region {
  const Region* outer = nullptr;
  int depth = 0;
  Edge predicate;
  int side = -1;  ///< For a branch: the output of the predicate's Switches that it reads.
  int cases = 0;  ///< If the predicate is the index of a lowered Case: how many sides it has.
  std::string_view frame;

  bool is_within(const Region* other) const {
    const Region* region = this;
    while (region->depth > other->depth) region = region->outer;
    return region == other;
  }
};

/// Merges that become one node: those of a loop's variables, or of the results of one branch.
struct Group {
  const Region* region;  ///< The loop's, or either side's.
  std::vector<int> merges;
  Edge condition;  ///< For a loop: its LoopCond.
};

struct Vertex {
  const NodeDef* node = nullptr;  ///< Null for an argument.
  std::vector<Edge> inputs;       ///< For a Merge: the entry and then the next value, or one for each side.
  std::vector<int> controls;
  int ports = 0;  ///< One more than the last output that is read.
  Role role = Role::plain;
  const Region* region = nullptr;  ///< Null if nothing depends on it.
  const Group* group = nullptr;    ///< For a Merge or an Exit.
  int member = 0;                  ///< Its place among the group's Merges.
};

/// The nodes of a graph or a function that some tensors depend on, with their inputs resolved, and the loops
/// and branches that their Switches and Merges form. Vertex i is node i, and the arguments come after.
class Wiring {
 public:
  /// In a graph, an argument is a tensor's name, and takes that tensor's place. Throws InputError for a wrong
  /// name in a graph's `arguments` or `results`, ModelError, or UnsupportedError.
  Wiring(const GraphDef& source, const FunctionDef* function, std::span<const std::string_view> arguments,
         std::span<const std::string_view> results);
  Wiring(const Wiring&) = delete;

  const Vertex& operator[](int vertex) const { return vertices_[vertex]; }
  int first_argument() const { return static_cast<int>(nodes_.size()); }
  const Region* whole() const { return &regions_.front(); }
  const Region* region_of(Edge edge) const;
  const std::vector<Edge>& results() const { return results_; }
  /// Those that must run for their effects.
  const std::vector<int>& control_results() const { return control_results_; }
  /// Null if there is none.
  const NodeDef* find(std::string_view name) const;
  /// The source of an edge's value, behind any Identities.
  Edge origin(Edge edge) const;

 private:
  Edge resolve(std::string_view tensor);
  void link(int index);
  void visit_from(int root, std::vector<int>& later);
  void place(int index);
  void place_merge(int index);
  void join_loop(int index);
  const Region* inner(const Region& wanted);

  const GraphDef& source_;
  const FunctionDef* function_;
  std::span<const NodeDef> nodes_;
  std::vector<Vertex> vertices_;
  std::vector<int> merges_before_;  ///< By vertex: the most Merges on a path to it.
  std::unordered_map<std::string_view, int> by_name_;
  std::map<std::pair<std::string_view, int>, int> arguments_;
  std::vector<Edge> results_;
  std::vector<int> control_results_;

  using RegionKey = std::tuple<const Region*, Edge, int, int, std::string_view>;
  std::deque<Region> regions_{1};
  std::map<RegionKey, const Region*> region_by_key_;
  std::map<std::tuple<const Region*, int, std::string_view>, Group> groups_;
};

}  // namespace lamina::formats::tensorflow
