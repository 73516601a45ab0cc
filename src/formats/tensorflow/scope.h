#pragma once

#include <memory>

#include "formats/tensorflow/importer.h"
#include "formats/tensorflow/site.h"
#include "formats/tensorflow/wiring.h"

namespace lamina::formats::tensorflow {

/// What all scopes of one import share.
struct Import {
  const GraphDef& source;
  const Bytes& file;
  const Request& request;
  Block& model;
  std::map<const FunctionDef*, std::unique_ptr<const Wiring>> functions;
  /// By vertex, so that the model's inputs are in the order of the file.
  std::map<int, ValueId> placeholders;
  int64_t nodes = 0;
  int depth = 0;

  const FunctionDef& function(std::string_view name) const;
  const Wiring& wiring(const FunctionDef& function);
};

DeclaredShape placeholder_shape(const GraphDef& source, const NodeDef& node);

/// The graph, or one call of a function.
struct Instance {
  const Wiring& wiring;
  Items arguments;
  AttrMap attrs;
  std::string prefix;  ///< Of its tensors' names.

  /// With this call's value for each one that stands for an attribute of the function.
  AttrMap resolved(AttrMap given) const;
};

/// Imports the nodes of one region of an instance into a block, as they are asked for.
class Scope {
 public:
  /// A loop's condition is imported more than once, and only the scope that holds for all trips `names` it.
  Scope(Import& import, const Instance& instance, Block& block, bool names)
      : import_(import),
        instance_(instance),
        wiring_(instance.wiring),
        region_(wiring_.whole()),
        block_(block),
        names_(names) {}

  /// Imports the instance's results and effects.
  Items results();

 private:
  Scope(Scope& outer, const Region* region, Block& block, bool names)
      : import_(outer.import_),
        instance_(outer.instance_),
        wiring_(outer.wiring_),
        outer_(&outer),
        region_(region),
        block_(block),
        names_(names) {}

  /// Counts one level of calls, loops and branches.
  class Nesting {
   public:
    Nesting(Import& import, const std::string& label);
    Nesting(const Nesting&) = delete;
    ~Nesting() { --import_.depth; }

   private:
    Import& import_;
  };

  Item item(Edge edge);
  void import_with_inputs(int root);
  void import_vertex(int index);
  Items translate(int index, const Site& site);
  void give_names(const Site& site, Items& items, ValueId first_new);

  // sources.cpp
  std::optional<Items> import_source(int index, const Site& site);
  Items import_placeholder(int index, const Site& site);
  Items import_variable(const Site& site);
  Items import_assertion(const Site& site);

  // dataflow.cpp: TensorFlow 1's control flow.
  Item group_result(const Vertex& vertex, const Site& site);
  Items import_branch(const Group& group, const Site& site);
  Items import_loop(const Group& group, const Site& site);

  // functions.cpp: calls, and TensorFlow 2's control flow.
  std::optional<Items> import_caller(const Site& site);
  Items call(const FunctionName& function, const Site& site, std::string_view part, Items arguments,
             Block& block, bool names);
  Items import_while(const Site& site);

  Import& import_;
  const Instance& instance_;
  const Wiring& wiring_;
  Scope* outer_ = nullptr;
  const Region* region_;
  Block& block_;
  bool names_;
  const Items* variables_ = nullptr;  ///< In a loop: the values of its Merges.
  /// By vertex, for all that have been met: its outputs, once it is imported.
  std::unordered_map<int, std::optional<Items>> met_;
  std::unordered_map<const Group*, Items> groups_;
};

}  // namespace lamina::formats::tensorflow
