#pragma once

#include <nanobind/nanobind.h>

namespace lamina::python {

/// Adds the class Context, which calls single operators through lamina/lamina.h.
void define_operators(nanobind::module_& module);

}  // namespace lamina::python
