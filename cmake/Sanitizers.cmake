# Builds with LAMINA_SANITIZE. They run little, so the flags are chosen to compile quickly.

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -DNDEBUG")
add_compile_options(-fsanitize=${LAMINA_SANITIZE} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${LAMINA_SANITIZE})

if(NOT LAMINA_FUZZ)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "LAMINA_FUZZ needs Clang, for libFuzzer")
endif()

# AddressSanitizer finds what the three costly checks would.
add_compile_options(-fno-sanitize=null,object-size,vptr -fsanitize-address-outline-instrumentation
                    -fsanitize-coverage=inline-8bit-counters,pc-table "SHELL:-Xclang -fno-pch-timestamp")
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fuse-ld=lld)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/base/memory.cpp PROPERTIES COMPILE_DEFINITIONS LAMINA_FUZZ)

if(CCACHE)
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros)
endif()

# One SIMD target: the portable one takes minutes a file to instrument.
add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-march=haswell -maes)
endif()

function(lamina_tune_for_fuzzing target)
  target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <functional> <map> <memory> <numeric> <optional>
                            <set> <string> <unordered_map> <variant> <vector> [["base/error.h"]])
  if(target MATCHES "^lamina_(base|symbolic|kernels)$")
    # Unrolled kernels have thousands of addresses, and AddressSanitizer checks each as it is used.
    target_compile_options(${target} PRIVATE -fno-sanitize=pointer-overflow)
    return()
  endif()
  target_compile_options(${target} PRIVATE -O0)
  if(target STREQUAL lamina_formats)
    # Lets libFuzzer see the magic numbers that a parser compares with.
    target_compile_options(${target} PRIVATE -fsanitize-coverage=trace-cmp)
    target_precompile_headers(${target} PRIVATE <filesystem> [["graph/graph.h"]])
  elseif(target MATCHES "^lamina_(ops|compile|plan|runtime|report|api)$")
    target_precompile_headers(${target} PRIVATE [["ops/builder.h"]] [["ops/inference.h"]] [["ops/operator.h"]]
                              [["ops/registry.h"]])
  elseif(target MATCHES "_test$")
    target_precompile_headers(${target} PRIVATE <gtest/gtest.h>)
  endif()
endfunction()
