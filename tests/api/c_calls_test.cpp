#include <gtest/gtest.h>

#include <cmath>
#include <deque>

#include "api/c_fixture.h"
#include "kernels/each_target.h"

namespace lamina::testing {
namespace {

class Calls : public ::testing::Test {
 protected:
  /// Returns the first output's shape and elements.
  template <class T>
  std::pair<Sizes, std::vector<T>> run_allocating(const Launch& launch,
                                                  const std::vector<const void*>& inputs) {
    std::deque<std::vector<int64_t>> blocks;
    const auto allocate = [](void* user, size_t /*output*/, size_t bytes) -> void* {
      return static_cast<decltype(blocks)*>(user)->emplace_back((bytes + 7) / 8).data();
    };
    std::vector<char> workspace(launch.workspace_bytes());
    lamina_result result{};
    check(lamina_run_allocating(launch.get(), inputs.data(), workspace.data(), workspace.size(), allocate,
                                &blocks, &result));
    const auto* first = static_cast<const T*>(result.data);
    return {{result.shape, result.shape + result.rank}, {first, first + count_of(result.shape, result.rank)}};
  }

  lamina_status status_of(const lamina_operator& op, const lamina_call& call) {
    const lamina_launch* launch = nullptr;
    const lamina_status status = lamina_prepare_operator(context, &op, &call, &launch, nullptr);
    lamina_launch_release(launch);
    return status;
  }

  static bool says(const std::string& words) {
    return std::string(lamina_error_message()).find(words) != std::string::npos;
  }

  std::shared_ptr<lamina_context> owner = make_context();
  lamina_context* context = owner.get();
  const Sizes three{3};
  const lamina_tensor vector = floats(three);
};

TEST_F(Calls, ALaunchRunsAgainWithNewAddresses) {
  const Launch launch(context, {"Add"}, call_of({input(vector), input(vector)}));
  const Floats a{1, 2, 3}, b{10, 20, 30}, c{0, 0, 1};
  EXPECT_EQ(launch.run({a.data(), b.data()}), (Floats{11, 22, 33}));
  EXPECT_EQ(launch.run({b.data(), c.data()}), (Floats{10, 20, 31}));
}

TEST_F(Calls, StridedViewsWithOffsets) {
  const Sizes backwards{-2}, spread{3};
  const lamina_tensor view{LAMINA_FLOAT32, 1, three.data(), backwards.data(), 5};
  const lamina_output output{.stride_count = 1, .strides = spread.data(), .offset = 1};
  const lamina_input inputs[] = {input(view)};
  const Launch launch(context, {"Neg"}, {1, inputs, 1, &output});
  const Floats x{0, 1, 2, 3, 4, 5};
  Floats y(8, 9);
  const void* from = x.data();
  void* to = y.data();
  check(lamina_run(launch.get(), &from, &to, nullptr, 0));
  EXPECT_EQ(y, (Floats{9, -5, 9, 9, -3, 9, 9, -1}));
}

TEST_F(Calls, PermutedFormatsRunAndBlockedOnesAreRefused) {
  const Sizes shape{1, 2, 1, 3};
  lamina_format format{"NHWC"};
  lamina_tensor image = floats(shape);
  image.format = &format;
  const Floats pixels{0, 10, 1, 11, 2, 12};
  EXPECT_EQ(Launch(context, {"Identity"}, call_of({input(image)})).run({pixels.data()}),
            (Floats{0, 1, 2, 10, 11, 12}));
  const lamina_output same{.format = &format};
  const lamina_input inputs[] = {input(image)};
  EXPECT_EQ(Launch(context, {"Identity"}, {1, inputs, 1, &same}).run({pixels.data()}), pixels);
  format.name = "NC1HWC0";
  EXPECT_EQ(status_of({"Identity"}, call_of({input(image)})), LAMINA_ERROR_UNSUPPORTED);
}

TEST_F(Calls, ScalarValuesAreNotInTheKey) {
  const Floats x{1, 2, 3};
  for (const double high : {1.5, 2.5}) {
    const Launch launch(context, {"Clip"},
                        call_of({input(vector), {}, {LAMINA_SCALAR, LAMINA_FLOAT64, 0, nullptr, &high}}));
    EXPECT_EQ(launch.run({x.data(), nullptr, &high}).back(), high);
  }
  EXPECT_EQ(cache_info(context).misses, 1);
  EXPECT_EQ(cache_info(context).hits, 1);
}

TEST_F(Calls, ValuesThatDecideAShapeAreInTheKey) {
  const Floats x{1, 2, 3};
  const auto resize = [&](const float* scale) {
    return Launch(context, {"Resize"},
                  call_of({input(vector), {}, {LAMINA_SCALAR_LIST, LAMINA_FLOAT32, 1, nullptr, scale}}));
  };
  const float twice = 2, thrice = 3;
  EXPECT_EQ(resize(&twice).run({x.data(), nullptr, &twice}), (Floats{1, 1, 2, 2, 3, 3}));
  EXPECT_EQ(resize(&thrice).shape(), Sizes{9});
  EXPECT_THROW(resize(&twice).run({x.data(), nullptr, &thrice}), std::runtime_error);
  EXPECT_TRUE(says("decide a shape"));
  EXPECT_EQ(cache_info(context).misses, 2);

  const Launch unknown = resize(nullptr);
  EXPECT_TRUE(lamina_launch_is_data_dependent(unknown.get()));
  EXPECT_EQ(run_allocating<float>(unknown, {x.data(), nullptr, &thrice}).first, Sizes{9});
}

TEST_F(Calls, ListsAndIntegerArrays) {
  const Floats a{1, 2, 3}, b{4, 5, 6};
  const lamina_tensor members[] = {vector, vector, vector};
  const int64_t axis = 0;
  const lamina_attribute attribute{"axis", LAMINA_ATTRIBUTE_INT, 1, &axis};
  const Launch concat(context, {"Concat", 1, &attribute}, call_of({{LAMINA_TENSOR_LIST, 0, 3, members}}));
  EXPECT_EQ(concat.run({a.data(), b.data(), a.data()}), (Floats{1, 2, 3, 4, 5, 6, 1, 2, 3}));
  const Launch expand(context, {"Expand"}, call_of({input(vector), integers({2, 1})}));
  EXPECT_EQ(expand.shape(), (Sizes{2, 3}));
  EXPECT_EQ(expand.run({a.data(), nullptr}), (Floats{1, 2, 3, 1, 2, 3}));
}

TEST_F(Calls, AnOperatorWhoseSizeDependsOnData) {
  const Launch launch(context, {"NonZero"}, call_of({input(vector)}));
  EXPECT_TRUE(lamina_launch_is_data_dependent(launch.get()));
  const Floats some{5, 0, 7}, none{0, 0, 0};
  EXPECT_EQ(run_allocating<int64_t>(launch, {some.data()}), std::pair(Sizes{1, 2}, Sizes{0, 2}));
  EXPECT_EQ(run_allocating<int64_t>(launch, {none.data()}), std::pair(Sizes{1, 0}, Sizes{}));
  const void* address = some.data();
  EXPECT_EQ(lamina_run(launch.get(), &address, nullptr, nullptr, 0), LAMINA_ERROR_INPUT);
  lamina_result result{};
  const auto refuse = [](void*, size_t, size_t) -> void* { return nullptr; };
  EXPECT_EQ(lamina_run_allocating(launch.get(), &address, nullptr, 0, refuse, nullptr, &result),
            LAMINA_ERROR_MEMORY);
}

TEST_F(Calls, AModelWithALoop) {
  const auto model = load(context, "tests/api/models/counter.onnx");
  const Launch launch(model.get(), call_of({{LAMINA_SCALAR, LAMINA_INT64}, input(vector)}));
  EXPECT_TRUE(lamina_launch_is_data_dependent(launch.get()));
  const Floats x{1, 2, 3};
  const int64_t once = 1, never = 0;
  EXPECT_EQ(run_allocating<float>(launch, {&once, x.data()}).second, (Floats{1, 2, 3, 1, 2, 3}));
  EXPECT_EQ(run_allocating<float>(launch, {&never, x.data()}).second, x);
}

TEST_F(Calls, AStopCheckEndsALoop) {
  const auto model = load(context, "tests/api/models/counter.onnx");
  const Launch launch(model.get(), call_of({{LAMINA_SCALAR, LAMINA_INT64}, input(vector)}));
  const Floats x{1, 2, 3};
  const int64_t many = 1000, never = 0;
  const std::vector<const void*> inputs{&many, x.data()};
  int checks_left = 10;
  lamina_set_stop_check([](void* left) { return --*static_cast<int*>(left) == 0 ? 1 : 0; }, &checks_left);
  lamina_result result;
  const lamina_allocator nothing = [](void*, size_t, size_t) -> void* { return nullptr; };
  EXPECT_EQ(lamina_run_allocating(launch.get(), inputs.data(), nullptr, 0, nothing, nullptr, &result),
            LAMINA_ERROR_CANCELLED);
  lamina_set_stop_check(nullptr, nullptr);
  EXPECT_EQ(run_allocating<float>(launch, {&never, x.data()}).second, x);
  EXPECT_EQ(checks_left, 0);
}

TEST_F(Calls, AModelWhoseShapeAnInputsValueDecides) {
  const auto model = load(context, "tests/api/models/repeat.onnx");
  const Floats x{1, 2, 3};
  for (const int64_t times : {2, 1, 2}) {
    const Launch launch(model.get(), call_of({input(vector, x.data()), integers({times})}));
    EXPECT_EQ(launch.shape(), Sizes{3 * times});
    EXPECT_EQ(launch.run({x.data(), nullptr}).back(), 3);
  }
  EXPECT_EQ(cache_info(context).misses, 2);
}

TEST_F(Calls, AModelDescribesItsPorts) {
  const auto model = load(context, "examples/tiny_unet.onnx",
                          {{LAMINA_OPTION_DIM_MIN, 1, "batch"},
                           {LAMINA_OPTION_DIM_MAX, 1, "batch"},
                           {LAMINA_OPTION_OUTPUT, 0, "pool1"}});
  owner.reset();
  size_t count = 0;
  const lamina_port& port = *lamina_model_outputs(model.get(), &count);
  EXPECT_EQ(count, 1U);
  EXPECT_STREQ(port.name, "pool1");
  EXPECT_EQ(Sizes(port.shape, port.shape + port.rank), (Sizes{1, 8, -1, -1}));
  EXPECT_EQ(Launch(model.get(), call_of({input(floats({1, 3, 4, 8}))})).shape(), (Sizes{1, 8, 2, 4}));
}

TEST_F(Calls, OnlyASavedModelHasSignatures) {
  const lamina_option option{LAMINA_OPTION_SIGNATURE, 0, "predict"};
  lamina_model* model = nullptr;
  EXPECT_EQ(lamina_model_load(context, LAMINA_SOURCE_DIR "/examples/tiny_unet.onnx", &option, 1, &model),
            LAMINA_ERROR_INPUT);
  EXPECT_STREQ(lamina_error_message(), "an ONNX model has no signatures; a SavedModel has");
}

TEST_F(Calls, ARunRefusesABadWorkspaceAndBadAddresses) {
  const auto model = load(context, "examples/tiny_unet.onnx");
  const Launch launch(model.get(), call_of({input(floats({1, 3, 4, 4}))}));
  const size_t bytes = launch.workspace_bytes();
  std::vector<char> workspace(bytes + 1);
  Floats image = ramp(48), logits(32);
  const auto run = [&](const void* from, void* to, void* space, size_t size) {
    return lamina_run(launch.get(), &from, &to, space, size);
  };
  EXPECT_EQ(run(image.data(), logits.data(), workspace.data(), bytes - 1), LAMINA_ERROR_WORKSPACE);
  EXPECT_EQ(lamina_error_minimum_bytes(), static_cast<int64_t>(bytes));
  EXPECT_EQ(run(image.data(), logits.data(), nullptr, bytes), LAMINA_ERROR_WORKSPACE);
  EXPECT_EQ(run(nullptr, logits.data(), workspace.data(), bytes), LAMINA_ERROR_INPUT);
  EXPECT_EQ(run(image.data(), image.data() + 16, workspace.data(), bytes), LAMINA_ERROR_INPUT);
  EXPECT_EQ(run(image.data(), workspace.data() + 64, workspace.data(), bytes), LAMINA_ERROR_INPUT);
  EXPECT_EQ(run(image.data(), logits.data(), workspace.data() + 1, bytes), LAMINA_OK);
  EXPECT_EQ(logits, launch.run({image.data()}));
}

TEST_F(Calls, RanksHoldOnlyTheirRowsAndJoin) {
  const auto model = load(context, "examples/tiny_unet.onnx");
  const Sizes shape{1, 3, 192, 8};
  const lamina_format channels_last{"NHWC"};
  lamina_tensor image = floats(shape);
  image.format = &channels_last;
  const lamina_input inputs[] = {input(image)};
  const lamina_output output{.format = &channels_last};
  const Floats pixels = ramp(192 * 24);
  const Floats whole = Launch(model.get(), {1, inputs, 1, &output}).run({pixels.data()});

  Floats joined;
  for (int rank = 0; rank < 3; ++rank) {
    const lamina_call call{1, inputs, 1, &output, rank, 3};
    lamina_slice needed[4], computed[4];
    image.offset = 0;
    check(lamina_launch_input_region(Launch(model.get(), call).get(), 0, needed));
    EXPECT_LT(needed[2].end - needed[2].begin, 128);
    const Floats rows(pixels.begin() + needed[2].begin * 24, pixels.begin() + needed[2].end * 24);
    image.offset = -needed[2].begin * 24;
    const Launch launch(model.get(), call);
    check(lamina_launch_output_region(launch.get(), 0, computed));
    EXPECT_EQ(computed[2].begin, 64 * rank);
    const Floats share = launch.run({rows.data()});
    joined.insert(joined.end(), share.begin(), share.end());
  }
  ASSERT_EQ(joined.size(), whole.size());
  for (size_t index = 0; index < whole.size(); ++index) ASSERT_NEAR(joined[index], whole[index], 1e-4);
}

TEST_F(Calls, RanksAgreeOnSharesWhateverTheirCpus) {
  std::vector<Sizes> first;
  kernels::on_each_target([&] {
    const auto fresh = make_context();
    std::vector<Sizes> shares;
    for (int64_t rows = 12; rows <= 36; rows += 2) {
      for (const int64_t columns : {8, 24, 40}) {
        const Sizes left{rows, 256}, right{256, columns};
        const lamina_tensor a = floats(left), b = floats(right);
        const lamina_input inputs[] = {input(a), input(b)};
        shares.push_back(Launch(fresh.get(), {"MatMul"}, {2, inputs, 0, nullptr, 0, 2}).shape());
      }
    }
    if (first.empty()) first = shares;
    EXPECT_EQ(shares, first);
  });
}

TEST_F(Calls, ErrorsAreCodesWithMessages) {
  EXPECT_EQ(status_of({"Frobnicate"}, call_of({input(vector)})), LAMINA_ERROR_UNSUPPORTED);
  EXPECT_TRUE(says("Frobnicate"));
  EXPECT_EQ(status_of({"Add"}, call_of({input(vector), input(floats({4}))})), LAMINA_ERROR_INPUT);
  EXPECT_EQ(status_of({"Add"}, call_of({input(vector)})), LAMINA_ERROR_INPUT);
  EXPECT_EQ(status_of({nullptr}, {}), LAMINA_ERROR_INPUT);
  EXPECT_EQ(status_of({"Neg"}, {1, nullptr}), LAMINA_ERROR_INPUT);
  const Sizes negative{-1}, huge{INT64_MAX};
  for (const lamina_tensor& bad :
       {lamina_tensor{99}, lamina_tensor{LAMINA_FLOAT32, -1}, lamina_tensor{LAMINA_FLOAT32, 2},
        floats(negative), floats(huge), lamina_tensor{LAMINA_FLOAT32, 1, three.data(), huge.data()}}) {
    EXPECT_EQ(status_of({"Neg"}, call_of({input(bad)})), LAMINA_ERROR_INPUT);
  }
  const lamina_input inputs[] = {input(vector)};
  EXPECT_EQ(status_of({"Neg"}, {1, inputs, 0, nullptr, 2, 2}), LAMINA_ERROR_INPUT);
  const lamina_output uncounted{.strides = three.data()};
  EXPECT_EQ(status_of({"Neg"}, {1, inputs, 1, &uncounted}), LAMINA_ERROR_INPUT);

  lamina_model* model = nullptr;
  EXPECT_EQ(lamina_model_load_bytes(context, "no model", 8, nullptr, 0, &model), LAMINA_ERROR_MODEL);
  const auto tight = make_context({{LAMINA_OPTION_MEMORY_BUDGET, 16}});
  EXPECT_THROW(
      Launch(load(tight.get(), "examples/tiny_unet.onnx").get(), call_of({input(floats({1, 3, 4, 4}))})),
      std::runtime_error);
  EXPECT_GT(lamina_error_minimum_bytes(), 16);
}

}  // namespace
}  // namespace lamina::testing
