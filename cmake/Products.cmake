# What people use: the command and the Python package. Both link the core statically.

add_library(lamina::lamina ALIAS lamina_api)

file(GLOB cli_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/*.cpp)
add_executable(lamina ${cli_sources})
target_link_libraries(lamina PRIVATE lamina::lamina CLI11::CLI11 nlohmann_json::nlohmann_json)
# CLI11 is slow to optimise, and parsing options is no hot spot.
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/cli/main.cpp PROPERTIES COMPILE_OPTIONS -O1)
lamina_warnings(lamina)
if(SKBUILD)
  install(TARGETS lamina DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS lamina)
endif()

if(LAMINA_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)

  file(GLOB binding_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/src/*.cpp)
  nanobind_add_module(lamina_python NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP ${binding_sources})
  target_link_libraries(lamina_python PRIVATE lamina::lamina)
  lamina_warnings(lamina_python)
  set(package_dir ${PROJECT_BINARY_DIR}/python/lamina)
  set_target_properties(lamina_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package_dir})

  if(SKBUILD)
    install(TARGETS lamina_python DESTINATION lamina)
  else()
    # Links make the build folder an importable package that follows edits to the sources.
    file(MAKE_DIRECTORY ${package_dir})
    file(GLOB package_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/lamina/*.py)
    foreach(source ${package_files})
      cmake_path(GET source FILENAME name)
      file(CREATE_LINK ${source} ${package_dir}/${name} SYMBOLIC)
    endforeach()
  endif()
endif()
