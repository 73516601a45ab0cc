find_package(benchmark REQUIRED)

# NAME.cpp becomes the program NAME_bench.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name}_bench ${source})
  target_link_libraries(${name}_bench PRIVATE lamina_api benchmark::benchmark)
  target_include_directories(${name}_bench PRIVATE . ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_bench PRIVATE LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  lamina_warnings(${name}_bench)
endforeach()
