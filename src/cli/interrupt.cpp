#include "cli/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace lamina::cli {
namespace {

constexpr int kInterrupted = 130;

enum class State : std::uint8_t { open, uninterrupted, stopping };

// The handler may run on any thread. The list changes only in a state in which the handler leaves it alone,
// and is never destroyed, because a signal may come during the exit.
std::atomic<State> state = State::open;
auto* const temporary_files = new std::vector<std::string>;

[[noreturn]] void stop() {
  for (const std::string& path : *temporary_files) ::unlink(path.c_str());
  ::_exit(kInterrupted);
}

void handle(int /*signal*/) {
  if (state.exchange(State::stopping) == State::open) stop();
}

}  // namespace

void exit_on_interrupt() {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past RLIMIT_FSIZE then fails, as on a full disk.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // A shell starts its background jobs with SIGINT ignored, and nohup ignores SIGHUP.
    if (std::signal(signal, handle) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

Uninterrupted::Uninterrupted() {
  State expected = State::open;
  if (!state.compare_exchange_strong(expected, State::uninterrupted)) stop();
}

Uninterrupted::~Uninterrupted() {
  State expected = State::uninterrupted;
  if (!state.compare_exchange_strong(expected, State::open)) stop();
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is safe only inside a section.
void Uninterrupted::remove_on_interrupt(const std::string& path) { temporary_files->push_back(path); }

void write_uninterrupted(const std::string& path, const std::function<void()>& write) {
  std::optional<Uninterrupted> section;
  std::error_code ignored;
  // A pipe may block for ever, and needs no temporary file.
  if (!std::filesystem::is_other(path, ignored)) section.emplace();
  write();
}

}  // namespace lamina::cli
