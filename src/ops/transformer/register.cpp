#include "ops/transformer/families.h"

namespace lamina::ops {

void register_transformer(Registry& registry) {
  transformer::register_attention(registry);
  transformer::register_caches(registry);
  transformer::register_fused(registry);
  transformer::register_group_query_attention(registry);
  transformer::register_linear_attention(registry);
  transformer::register_multi_head_attention(registry);
  transformer::register_norms(registry);
  transformer::register_rotary_embeddings(registry);
}

}  // namespace lamina::ops
