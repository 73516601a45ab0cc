#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

#include "lamina/lamina.hpp"

namespace lamina::python {

/// Lets Python handle signals during one call, which runs without the GIL, and watches the event that cancels
/// it. A short call never takes the GIL.
class SignalCheck {
 public:
  /// `cancel` is None or has `is_set()`, and outlives this. Needs the GIL.
  explicit SignalCheck(nanobind::handle cancel) : cancel_(cancel) { check_event(); }

  /// Throws what a handler raises, such as KeyboardInterrupt.
  void operator()() {
    if (!may_be_main_thread_ && cancel_.is_none()) return;
    const Clock::time_point now = Clock::now();
    if (now < due_) return;
    due_ = now + kInterval;
    const nanobind::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    check_event();
    // Only the main thread runs handlers, so no other need wait for the GIL again.
    const nanobind::object threading = nanobind::module_::import_("threading");
    may_be_main_thread_ = threading.attr("main_thread")().attr("ident").equal(threading.attr("get_ident")());
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{50};

  void check_event() const {
    if (!cancel_.is_none() && nanobind::bool_(cancel_.attr("is_set")()))
      throw CancelledError("the call was cancelled");
  }

  nanobind::handle cancel_;
  Clock::time_point due_ = Clock::now() + kInterval;
  bool may_be_main_thread_ = true;
};

}  // namespace lamina::python
