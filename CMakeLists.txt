cmake_minimum_required(VERSION 3.24)
project(lanewise VERSION 0.1.0 LANGUAGES CXX)

option(LANEWISE_PYTHON "Build the Python module" OFF)
option(LANEWISE_TESTS "Build the C++ tests (needs GoogleTest)" OFF)
option(LANEWISE_WERROR "Treat compiler warnings as errors" OFF)
option(LANEWISE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# -O3 takes longer to build, and a compiler has few loops for it to work on.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# A compiler cache does better without precompiled headers.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

# The interpreter defines the results, so the host compiler must not fuse its arithmetic.
add_compile_options(-Wall -Wextra -ffp-contract=off)
if(LANEWISE_WERROR)
  add_compile_options(-Werror)
endif()
if(LANEWISE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
if(LANEWISE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.11 COMPONENTS Interpreter)
endif()
include(cmake/Headers.cmake)
include(cmake/WebFiles.cmake)

file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS src/runtime/*.cc)
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS src/*.cc)
list(REMOVE_ITEM compiler_sources ${runtime_sources})

# Drivers are opened at run time, so nothing here links to one.
add_library(lanewise_runtime STATIC cmake/fmt.cc ${runtime_sources})
add_library(lanewise::runtime ALIAS lanewise_runtime)
target_include_directories(lanewise_runtime PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(lanewise_runtime PUBLIC cxx_std_20)
target_link_libraries(lanewise_runtime PRIVATE $<BUILD_INTERFACE:lanewise_internal>
                                               Threads::Threads ${CMAKE_DL_LIBS})

add_library(lanewise STATIC ${compiler_sources} "${web_source}")
add_library(lanewise::lanewise ALIAS lanewise)
target_link_libraries(lanewise PUBLIC lanewise::runtime
                               PRIVATE $<BUILD_INTERFACE:lanewise_internal>)

set(common_headers <algorithm> <functional> <map> <memory> <optional> <set> <span> <string>
                   <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)
target_precompile_headers(lanewise_runtime PRIVATE ${common_headers})
target_precompile_headers(lanewise PRIVATE ${common_headers})
set_source_files_properties(cmake/fmt.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

if(LANEWISE_PYTHON)
  include(cmake/PythonModule.cmake)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
if(LANEWISE_TESTS)
  enable_testing()
  include(cmake/Tests.cmake)
endif()
