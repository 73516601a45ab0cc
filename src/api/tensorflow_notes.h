#pragma once

#include "formats/tensorflow/model.h"
#include "lamina/lamina.hpp"

namespace lamina::api {

/// Shapes::save for a TensorFlow model. TensorFlow optimises by the shapes that it is given, so these are
/// inferred anew, with nothing assumed.
void save_annotated(const formats::tensorflow::Model& model, const Options& options, const std::string& path);

}  // namespace lamina::api
