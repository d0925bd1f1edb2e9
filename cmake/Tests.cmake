# One GoogleTest executable, test_<folder>, for each tests/cpp/<folder>; `cpp_tests` builds all.

find_package(GTest REQUIRED)
add_custom_target(cpp_tests)

file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/tests/cpp"
     tests/cpp/*_test.cc)
list(TRANSFORM test_files REPLACE "/.*" "" OUTPUT_VARIABLE test_folders)
list(REMOVE_DUPLICATES test_folders)

foreach(folder IN LISTS test_folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS tests/cpp/${folder}/*.cc)
  add_executable(test_${folder} ${sources})
  target_include_directories(test_${folder} PRIVATE tests/cpp)
  # The runtime's tests link to nothing else, which proves that it stands alone.
  if(folder STREQUAL "runtime")
    set(library lanewise::runtime)
  else()
    set(library lanewise::lanewise)
  endif()
  target_link_libraries(test_${folder} PRIVATE ${library} lanewise_internal GTest::gmock_main)
  if(first_test)
    target_precompile_headers(test_${folder} REUSE_FROM ${first_test})
  elseif(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    set(first_test test_${folder})
    target_precompile_headers(test_${folder} PRIVATE ${common_headers} <gmock/gmock.h>)
  endif()
  add_test(NAME ${folder} COMMAND test_${folder} --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT LANEWISE_CACHE_MB=0)
  add_dependencies(cpp_tests test_${folder})
endforeach()

# Once this is linked in, opening libcuda.so.1 finds it and never a real driver.
add_library(mock_cuda SHARED tests/cpp/mock_cuda/mock_cuda.cc)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY mock_cuda)
target_link_libraries(mock_cuda PRIVATE lanewise_internal)
target_link_libraries(test_runtime PRIVATE mock_cuda)

set(bundle "${PROJECT_SOURCE_DIR}/tests/bundle_v1")
set_property(SOURCE tests/cpp/runtime/bundle_test.cc tests/cpp/compile/export_test.cc
             PROPERTY COMPILE_DEFINITIONS LANEWISE_BUNDLE="${bundle}")

get_directory_property(link_options LINK_OPTIONS)
list(JOIN link_options " " link_options)
add_test(NAME install COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${PROJECT_SOURCE_DIR}"
         "-DBUILD=${PROJECT_BINARY_DIR}" "-DBUNDLE=${bundle}" "-DCOMPILER=${CMAKE_CXX_COMPILER}"
         "-DGENERATOR=${CMAKE_GENERATOR}" "-DMAKE=${CMAKE_MAKE_PROGRAM}"
         "-DLINK_OPTIONS=${CMAKE_EXE_LINKER_FLAGS} ${link_options}"
         -P "${PROJECT_SOURCE_DIR}/tests/cpp/install.cmake")
# The drivers leak, and the manual's programs have no list of suppressions.
set_tests_properties(install PROPERTIES ENVIRONMENT "LANEWISE_CACHE_MB=0;LSAN_OPTIONS=detect_leaks=0")
