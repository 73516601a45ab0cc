#include "compile/fusion/fuse.h"

#include "compile/fusion/patterns.h"

namespace lamina::compile::fusion {

void fuse(Rewriter& rewriter, FunctionRef<void()> drop_dead_nodes) {
  const auto pass = [&](std::initializer_list<Pattern> patterns) {
    drop_dead_nodes();
    rewriter.rewrite([&](Rewriter& graph) {
      return std::any_of(patterns.begin(), patterns.end(), [&](Pattern pattern) { return pattern(graph); });
    });
  };

  pass({drop_no_op, merge_views, unflatten_product, squeeze_convolution});
  drop_dead_nodes();
  merge_duplicates(rewriter);
  pass({fuse_gated_activation, fuse_rectifier, fuse_norm});

  // Patterns that span several products, such as attention, go here: epilogues would hide their parts.
  pass({fuse_attention, fuse_rotary});
  pass({merge_views, sink_transpose, fuse_padding});

  pass({fuse_integer_epilogue, fuse_epilogue});
  drop_dead_nodes();
  merge_sibling_products(rewriter);
  pass({fuse_chain});
  drop_dead_nodes();
}

}  // namespace lamina::compile::fusion
