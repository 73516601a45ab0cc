# A project of its own, which uses an installed Lamina:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.22)
project(lamina_examples LANGUAGES C CXX)

find_package(lamina 0.1 REQUIRED)

add_executable(segment segment.cpp)
target_link_libraries(segment PRIVATE lamina::lamina)

add_executable(two_phase two_phase.c)
target_link_libraries(two_phase PRIVATE lamina::lamina)
set_target_properties(two_phase PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
