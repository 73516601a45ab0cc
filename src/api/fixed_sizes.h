#pragma once

#include "lamina/lamina.hpp"

namespace lamina::api {

/// For a model that fails to load with these options. If that is because they fix a dim at a size that breaks
/// a rule, throws the InputError that a call would get, which names the rule and the nearest valid sizes.
void blame_fixed_sizes(const Source& source, const Options& options);

}  // namespace lamina::api
