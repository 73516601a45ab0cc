#include <gtest/gtest.h>

#include <thread>

#include "lamina/lamina.hpp"

namespace lamina {
namespace {

class Cancel : public ::testing::Test {
 protected:
  /// It refers to `trips`.
  Feeds feeds(const std::int64_t& trips) const {
    static constexpr float kOne = 1;
    return {{model.inputs()[0].name, Tensor::borrow(DType::int64, {}, &trips)},
            {model.inputs()[1].name, Tensor::borrow(DType::float32, {1}, &kOne)}};
  }

  /// How many elements the loop gives.
  std::int64_t run(std::int64_t trips, const RunOptions& options) const {
    return model.run(feeds(trips), options)[0].tensor.size();
  }

  Model model = Model::load(Source::file(LAMINA_SOURCE_DIR "/tests/api/models/counter.onnx"));
};

TEST_F(Cancel, ByAFlagFromAnotherThread) {
  std::atomic<bool> flag = false;
  const auto set_flag = [&](double /*done*/) { std::thread([&] { flag = true; }).join(); };
  EXPECT_THROW(run(10, {.progress = set_flag, .cancel = &flag}), CancelledError);
  flag = false;
  EXPECT_EQ(run(1, {.cancel = &flag}), 2);
}

TEST_F(Cancel, ByATimeLimit) {
  EXPECT_THROW(run(10, {.time_limit = 0}), CancelledError);
  EXPECT_THROW(run(10, {.time_limit = -1}), InputError);
  EXPECT_EQ(run(1, {.time_limit = 600}), 2);
}

TEST_F(Cancel, TheCheckForNaN) {
  std::atomic<bool> flag = false;
  const auto set_flag = [&](double /*done*/) { flag = true; };
  EXPECT_THROW(model.check_finite(feeds(10), {.progress = set_flag, .cancel = &flag}), CancelledError);
  EXPECT_THROW(model.check_finite(feeds(10), {.time_limit = 0}), CancelledError);
  EXPECT_NO_THROW(model.check_finite(feeds(10), {.time_limit = 600}));
}

}  // namespace
}  // namespace lamina
