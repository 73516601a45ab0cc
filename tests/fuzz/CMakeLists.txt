# Every build compiles these, so that they are linted and stay current. Only LAMINA_FUZZ links them.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fuzz_targets OBJECT ${sources})
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC lamina_api)
lamina_warnings(fuzz_targets)

if(LAMINA_FUZZ)
  lamina_tune_for_fuzzing(fuzz_targets)
  add_executable(fuzz ${PROJECT_SOURCE_DIR}/src/cli/syntax.cpp)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  # With the standard operator new, a failed allocation throws. The sanitizer's own ends the process.
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer -fno-sanitize-link-c++-runtime)
endif()
