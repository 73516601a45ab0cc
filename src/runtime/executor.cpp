#include "runtime/executor.h"

#include "base/error.h"
#include "ops/random/occasion.h"
#include "runtime/descriptions.h"
#include "runtime/reused.h"

namespace lamina::runtime {
namespace {

/// A launch of more cycles reports its progress as it goes.
constexpr double kLongLaunch = 5e8;

class Executor {
 public:
  Executor(const plan::Plan& plan, std::span<std::byte* const> bases, ThreadPool& pool, Watchers watchers)
      : plan_(plan), bases_(bases), pool_(pool), watchers_(watchers) {}

  void run(const plan::Launch& launch) {
    const ops::Operands operands = locate(launch);
    if (watchers_.trace != nullptr) {
      step_ = &watchers_.trace->add(launch, operands);
      step_->begin = watchers_.trace->now();
    }
    const bool is_long = watchers_.progress != nullptr && launch.cycles > kLongLaunch;
    const int64_t wave = is_long ? pool_.threads() : launch.piece_count;
    for (int64_t first = 0; first < launch.piece_count; first += wave) {
      const int64_t count = std::min(wave, launch.piece_count - first);
      run_pieces(launch, operands, first, count);
      if (watchers_.progress == nullptr) continue;
      done_ += launch.cycles * static_cast<double>(count) / static_cast<double>(launch.piece_count);
      (*watchers_.progress)(std::min(done_ / std::max(plan_.cycles(), 1.0), 1.0));
    }
    if (step_ != nullptr) step_->end = watchers_.trace->now();
  }

 private:
  ops::Operands locate(const plan::Launch& launch) {
    views_.clear();
    for (const std::span<const plan::Operand> operands : {launch.inputs, launch.outputs}) {
      for (const plan::Operand& operand : operands)
        views_.emplace_back(operand.view).origin = offset_from(bases_[operand.base], operand.offset);
    }
    const std::span<const View> all = views_;
    return {all.first(launch.inputs.size()), all.last(launch.outputs.size()), launch.params};
  }

  void run_pieces(const plan::Launch& launch, const ops::Operands& operands, int64_t first,
                  int64_t count) try {
    const size_t rank = operands.outputs[0].shape.size();
    const auto run_piece = [&](int64_t index, int worker) {
      const int64_t piece = first + index;
      std::byte* scratch =
          offset_from(bases_[plan::kArena], launch.scratch_offset + worker * launch.scratch_stride);
      const double begin = step_ != nullptr ? watchers_.trace->now() : 0;
      launch.kernel->run({operands, launch.pieces.subspan(piece * rank, rank), scratch, launch.part});
      if (step_ != nullptr) step_->pieces[piece] = {worker, begin, watchers_.trace->now()};
    };
    count == 1 ? run_piece(0, 0) : pool_.run(count, run_piece);
  } catch (const Error&) {
    rethrow_with_context(launch.node->label);
  }

  const plan::Plan& plan_;
  std::span<std::byte* const> bases_;
  ThreadPool& pool_;
  Watchers watchers_;
  plan::Trace::Step* step_ = nullptr;
  double done_ = 0;
  Reused<View> views_;
};

}  // namespace

void execute(const plan::Plan& plan, std::span<std::byte* const> bases, ThreadPool& pool, Watchers watchers,
             std::uint64_t repetition) {
  ops::Occasion occasion(repetition);
  Executor executor(plan, bases, pool, watchers);
  plan.for_each_launch([&](const plan::Launch& launch) { executor.run(launch); });
}

}  // namespace lamina::runtime
