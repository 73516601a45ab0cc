find_package(benchmark REQUIRED)

# NAME.cpp becomes the program NAME_bench.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name}_bench ${source})
  target_link_libraries(${name}_bench PRIVATE lamina_api benchmark::benchmark)
  lamina_warnings(${name}_bench)
endforeach()
