#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

namespace lamina::python {

/// Lets Python handle signals during one call, which runs without the GIL. A short call never takes it.
class SignalCheck {
 public:
  /// Throws what a handler raises, such as KeyboardInterrupt.
  void operator()() {
    if (!may_be_main_thread_) return;
    const Clock::time_point now = Clock::now();
    if (now < due_) return;
    due_ = now + kInterval;
    const nanobind::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    // Only the main thread runs handlers, so no other need wait for the GIL again.
    const nanobind::object threading = nanobind::module_::import_("threading");
    may_be_main_thread_ = threading.attr("main_thread")().attr("ident").equal(threading.attr("get_ident")());
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{50};

  Clock::time_point due_ = Clock::now() + kInterval;
  bool may_be_main_thread_ = true;
};

}  // namespace lamina::python
