#pragma once

#include "ops/expansion.h"
#include "ops/registry.h"

// TensorFlow's operators, under the prefix "tf.". Most are Expansions into ONNX's.
namespace lamina::ops::tensorflow {

void register_all(Registry& registry);
void register_arithmetic(Registry& registry);
void register_fake_quantization(Registry& registry);
void register_generators(Registry& registry);
void register_heap_order(Registry& registry);
void register_products(Registry& registry);
void register_reducers(Registry& registry);
void register_segments(Registry& registry);
void register_arrays(Registry& registry);
void register_checks(Registry& registry);
void register_lists(Registry& registry);

void register_convolutions(Registry& registry);
void register_norms(Registry& registry);
void register_pools(Registry& registry);
void register_resize(Registry& registry);
void register_cells(Registry& registry);
void register_colors(Registry& registry);
void register_sampling(Registry& registry);
void register_suppression(Registry& registry);

}  // namespace lamina::ops::tensorflow
