cmake_minimum_required(VERSION 3.22)
project(lamina VERSION 0.1.0 LANGUAGES CXX)

option(LAMINA_TESTS "Build the C++ tests" OFF)
option(LAMINA_PYTHON "Build the Python extension" OFF)
option(LAMINA_WERROR "Treat warnings as errors" OFF)
option(LAMINA_FUZZ "Build the fuzzers; needs Clang and LAMINA_SANITIZE" OFF)
set(LAMINA_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/Page.cmake)

# Each layer uses only those before it.
lamina_layer(base USES Threads::Threads Boost::headers)
lamina_layer(symbolic USES lamina_base)
lamina_layer(kernels USES lamina_base hwy::hwy)
lamina_layer(graph USES lamina_symbolic)
lamina_layer(ops USES lamina_graph lamina_kernels)
lamina_layer(formats USES lamina_graph lamina_kernels ZLIB::ZLIB)
lamina_layer(compile USES lamina_ops)
lamina_layer(plan USES lamina_compile nlohmann_json::nlohmann_json)
lamina_layer(runtime USES lamina_plan)
lamina_layer(report USES lamina_plan lamina_formats nlohmann_json::nlohmann_json)
lamina_embed_page(lamina_report)
lamina_layer(api USES lamina_runtime lamina_report lamina_formats)
set_source_files_properties(src/api/model.cpp PROPERTIES COMPILE_DEFINITIONS LAMINA_VERSION="${PROJECT_VERSION}")

# Every SIMD target costs compile time, so only these are built.
target_compile_definitions(
  lamina_kernels PUBLIC "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")

include(cmake/Products.cmake)
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(LAMINA_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(bench/micro)
  endif()
endif()
