# The shared library, its headers, and the files by which CMake and pkg-config find them.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# It is linked from the layers' own objects, so nothing is compiled twice.
get_property(layers GLOBAL PROPERTY LAMINA_LAYERS)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
add_library(lamina_shared SHARED ${layers})
target_link_libraries(lamina_shared PRIVATE lamina_api)
target_include_directories(lamina_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(lamina_shared INTERFACE cxx_std_20)
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(lamina_shared PRIVATE LINKER:--version-script=${exports})
# Before 1.0, a minor version may change the binary interface.
set_target_properties(
  lamina_shared
  PROPERTIES OUTPUT_NAME lamina
             EXPORT_NAME lamina
             VERSION ${PROJECT_VERSION}
             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
             LINK_DEPENDS ${exports})

install(TARGETS lamina_shared EXPORT lamina)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/lamina TYPE INCLUDE)

set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lamina)
install(EXPORT lamina FILE laminaConfig.cmake NAMESPACE lamina:: DESTINATION ${cmake_dir})
write_basic_package_version_file(laminaConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/laminaConfigVersion.cmake DESTINATION ${cmake_dir})

# Paths are relative to the file itself, so an installation can be moved.
file(RELATIVE_PATH pc_to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/lamina.pc.in lamina.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lamina.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(LAMINA_TESTS)
  # For the compiler's warnings and clang-tidy. scripts/check_install.sh links and runs the examples.
  enable_language(C)
  file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.c ${PROJECT_SOURCE_DIR}/examples/*.cpp)
  add_library(lamina_examples OBJECT ${examples})
  target_include_directories(lamina_examples PRIVATE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(lamina_examples PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  lamina_warnings(lamina_examples)
endif()
