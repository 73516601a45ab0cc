#include "runtime/budget.h"

#include <bit>

#include "base/error.h"
#include "base/machine.h"
#include "base/out_of_memory.h"
#include "plan/plan.h"
#include "plan/sampling.h"

namespace lamina::runtime {
namespace {

/// An arena or a result this small is taken for granted.
constexpr int64_t kHarmlessBytes = int64_t{16} << 20;

int64_t free_bytes(const Engine& engine) { return available_memory() + engine.arenas.idle_bytes(); }

}  // namespace

plan::Schedule schedule_within_budget(const compile::Segment& segment, const plan::Request& request,
                                      const Engine& engine, const Surroundings& around) {
  using plan::Schedule;
  using plan::Shortfall;
  plan::Limits limits{engine.pool->threads(), engine.deterministic, INT64_MAX,
                      plan::Interrupter(around.progress)};
  if (engine.budget) limits.bytes = *engine.budget - around.held_bytes;
  std::variant<Schedule, Shortfall> choice = plan::choose_schedule(segment, request, limits);
  if (const auto* shortfall = std::get_if<Shortfall>(&choice))
    throw plan::refusal(*shortfall, "the memory budget", *engine.budget, around.held_bytes);
  const int64_t wanted = std::get<Schedule>(choice).storage.arena_bytes;
  if (engine.budget || wanted <= kHarmlessBytes) return std::get<Schedule>(std::move(choice));

  const int64_t free = std::max<int64_t>(free_bytes(engine) - around.output_bytes, 0);
  const int64_t available = std::max(free, kHarmlessBytes);
  // Leaving a margin in round figures keeps the plan the same while the machine's load drifts.
  limits.bytes = static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(available / 4 * 3)));
  if (wanted > limits.bytes) choice = plan::choose_schedule(segment, request, limits);
  auto* shortfall = std::get_if<Shortfall>(&choice);
  if (shortfall != nullptr && plan::is_too_long_to_walk(shortfall->smallest)) {
    limits.bytes = available;
    choice = plan::choose_schedule(segment, request, limits);
    shortfall = std::get_if<Shortfall>(&choice);
  }
  if (shortfall == nullptr) return std::get<Schedule>(std::move(choice));
  if (shortfall->smallest.storage.arena_bytes > available)
    throw plan::refusal(*shortfall, "the available memory", free, 0);
  return std::move(shortfall->smallest);
}

void require_room_for_results(int64_t bytes, const Engine& engine) {
  if (bytes <= kHarmlessBytes) return;
  if (const int64_t free = free_bytes(engine) + free_swap(); bytes > free) {
    fail<OutOfMemory>("out of memory: the results take {}, but only {} is available", bytes_text(bytes),
                      bytes_text(free));
  }
}

BudgetError refusal_of_results(const std::string& node, int64_t budget, int64_t needed) {
  return {text("the memory budget of {} is too small at these sizes. The results of {} are stored whole, and "
               "with the tensors that are alive beside them they take {} bytes ({})",
               bytes_text(budget), node, needed, bytes_text(needed)),
          needed};
}

}  // namespace lamina::runtime
