#pragma once

#include <nanobind/nanobind.h>

namespace lamina::python {

/// What InferenceSession, pickling and lamina.dask ask of a model.
void define_inspection(nanobind::module_& module);

}  // namespace lamina::python
