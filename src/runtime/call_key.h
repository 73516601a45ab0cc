#pragma once

// The records of a launch's key. These allocate nothing, and check only what they need to read a description.

#include "runtime/descriptions.h"
#include "runtime/engine.h"

namespace lamina::runtime {

void add_settings(Key& key, const Engine& engine);
void add_operator(Key& key, const lamina_operator& op);
/// The only values in it are those of integer arrays.
void add_call(Key& key, const lamina_call& call);
/// The values of the inputs in `deciding`, where they are given.
void add_values(Key& key, const lamina_call& call, InputMask deciding);

/// The record of one tensor's elements, whatever their strides.
void add_elements(Key& key, const lamina_tensor& tensor, const void* address);

}  // namespace lamina::runtime
