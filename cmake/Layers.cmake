set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Relative paths let ccache serve any checkout.
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

# Without contraction, a result does not depend on where the compiler chose to fuse a multiply-add.
add_compile_options(-ffp-contract=off -fno-math-errno)

if(LAMINA_SANITIZE)
  include(${CMAKE_CURRENT_LIST_DIR}/Sanitizers.cmake)
endif()

function(lamina_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC misreads the inline storage of Boost's small_vector.
    target_compile_options(${target} PRIVATE -Wno-stringop-overread -Wno-stringop-overflow -Wno-array-bounds
                                             -Wno-maybe-uninitialized)
  endif()
  if(LAMINA_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# A static library of everything under src/NAME.
function(lamina_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" USES)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  if(NOT sources)
    add_library(lamina_${name} INTERFACE)
    target_link_libraries(lamina_${name} INTERFACE ${layer_USES})
    return()
  endif()
  add_library(lamina_${name} STATIC ${sources})
  target_include_directories(lamina_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(lamina_${name} PUBLIC ${layer_USES})
  lamina_warnings(lamina_${name})
  if(LAMINA_FUZZ)
    lamina_tune_for_fuzzing(lamina_${name})
  endif()
  set_property(GLOBAL APPEND PROPERTY LAMINA_LAYERS lamina_${name})
endfunction()
