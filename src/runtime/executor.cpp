#include "runtime/executor.h"

#include "base/error.h"
#include "runtime/descriptions.h"
#include "runtime/reused.h"

namespace lamina::runtime {
namespace {

/// A launch of more cycles reports its progress as it goes.
constexpr double kLongLaunch = 5e8;

/// Runs the pieces from `first` to `end`.
void run_launch(const plan::Launch& launch, int64_t first, int64_t end, std::span<std::byte* const> bases,
                ThreadPool& pool, std::vector<View>& views) try {
  views.clear();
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
    launch.kernel->run({operands, launch.pieces.subspan((first + piece) * rank, rank), scratch, launch.part});
  };
  if (launch.piece_count == 1) {
    run_piece(0, 0);
  } else {
    pool.run(end - first, run_piece);
  }
} catch (const Error&) {
  rethrow_with_context(*launch.label);
}

}  // namespace

void execute(const plan::Plan& plan, std::span<std::byte* const> bases, ThreadPool& pool,
             const Progress* progress) {
  double done = 0;
  Reused<View> views;
  plan.for_each_launch([&](const plan::Launch& launch) {
    const int64_t wave =
        progress != nullptr && launch.cycles > kLongLaunch ? pool.threads() : launch.piece_count;
    for (int64_t first = 0; first < launch.piece_count; first += wave) {
      const int64_t end = std::min(first + wave, launch.piece_count);
      run_launch(launch, first, end, bases, pool, views);
      if (progress == nullptr) continue;
      done += launch.cycles * static_cast<double>(end - first) / static_cast<double>(launch.piece_count);
      (*progress)(std::min(done / std::max(plan.cycles(), 1.0), 1.0));
    }
  });
}

}  // namespace lamina::runtime
