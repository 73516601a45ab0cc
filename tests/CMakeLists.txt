find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_custom_target(test_programs)

# tests/LAYER/*.cpp becomes one program, which sees that layer and those below it.
foreach(layer base symbolic kernels graph ops formats compile plan runtime api)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_include_directories(${layer}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${layer}_test PRIVATE lamina_${layer} GTest::gtest_main rapidcheck)
    # Tests spend their time compiling, not running.
    target_compile_options(${layer}_test PRIVATE -O1)
    target_compile_definitions(${layer}_test PRIVATE LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    lamina_warnings(${layer}_test)
    if(LAMINA_FUZZ)
      lamina_tune_for_fuzzing(${layer}_test)
    endif()
    add_dependencies(test_programs ${layer}_test)
    add_test(NAME ${layer} COMMAND ${layer}_test)
    set_tests_properties(${layer} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
  endif()
endforeach()

add_executable(list_operators tools/list_operators.cpp)
target_link_libraries(list_operators PRIVATE lamina_ops)
lamina_warnings(list_operators)

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(fuzz)
endif()
