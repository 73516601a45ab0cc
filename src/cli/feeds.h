#pragma once

#include "cli/commands.h"
#include "lamina/lamina.hpp"

namespace lamina::cli {

/// Reads the inputs that are given as files and, if asked to, makes up the others, the same on every run.
Feeds gather_feeds(const Model& model, const CallArguments& call);

}  // namespace lamina::cli
