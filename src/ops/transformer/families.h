#pragma once

#include "ops/registry.h"

namespace lamina::ops {

void register_transformer(Registry& registry);

namespace transformer {

void register_attention(Registry& registry);
void register_caches(Registry& registry);
void register_fused(Registry& registry);
void register_group_query_attention(Registry& registry);
void register_linear_attention(Registry& registry);
void register_multi_head_attention(Registry& registry);
void register_norms(Registry& registry);
void register_rotary_embeddings(Registry& registry);

}  // namespace transformer
}  // namespace lamina::ops
