#pragma once

#include "formats/tensorflow/messages.h"

namespace lamina::formats::tensorflow {

/// Where in a checkpoint a variable is: the arguments of Bundle::read.
struct SavedPlace {
  std::string_view key;
  std::string_view part;
};
/// By the name of the variable's node.
using SavedPlaces = std::map<std::string_view, SavedPlace>;

/// What running a saver's restore op would assign to each variable.
SavedPlaces follow_restore(const GraphDef& graph, std::string_view restore_op);

}  // namespace lamina::formats::tensorflow
