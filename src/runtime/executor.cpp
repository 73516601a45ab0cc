#include "runtime/executor.h"

#include "base/error.h"

namespace lamina::runtime {
namespace {

/// An origin may lie outside its storage, so the sum is formed as a number.
std::byte* offset_from(std::byte* base, int64_t offset) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::intptr_t>(base) +
                                      offset);  // NOLINT(*-int-to-ptr)
}

void run_launch(const plan::Launch& launch, std::span<std::byte* const> bases, ThreadPool& pool) {
  SmallVector<View, 16> views;
  for (const std::span<const plan::Operand> operands : {launch.inputs, launch.outputs}) {
    for (const plan::Operand& operand : operands) {
      views.push_back(operand.view);
      views.back().origin = offset_from(bases[operand.base], operand.offset);
    }
  }
  const std::span<const View> all = views;
  const ops::Operands operands{all.first(launch.inputs.size()), all.last(launch.outputs.size()),
                               launch.params};
  const size_t rank = launch.outputs[0].view.shape.size();
  const auto run_piece = [&](int64_t piece, int worker) {
    std::byte* scratch =
        offset_from(bases[plan::kArena], launch.scratch_offset + worker * launch.scratch_stride);
    launch.kernel->run({operands, launch.pieces.subspan(piece * rank, rank), scratch, launch.part});
  };
  if (launch.piece_count == 1) {
    run_piece(0, 0);
  } else {
    pool.run(launch.piece_count, run_piece);
  }
}

}  // namespace

void execute(const plan::Plan& plan, std::span<std::byte* const> bases, ThreadPool& pool) {
  for (const plan::Launch& launch : plan.list.launches) {
    try {
      run_launch(launch, bases, pool);
    } catch (const Error&) {
      rethrow_with_context(*launch.label);
    }
  }
}

}  // namespace lamina::runtime
