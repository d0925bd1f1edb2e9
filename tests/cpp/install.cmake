# Installs a build, moves it, and builds and runs the manual's C++ programs against it.

set(folder "${BUILD}/installed")
file(REMOVE_RECURSE "${folder}")

function(run)
  execute_process(COMMAND ${ARGV} WORKING_DIRECTORY "${folder}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(append_example page language file)
  file(READ "${SOURCE}/docs/${page}" text)
  string(REGEX MATCH "```${language}\n([^`]*)```" block "${text}")
  file(APPEND "${folder}/${file}" "${CMAKE_MATCH_1}")
endfunction()

append_example(deployment.md cpp engine.cc)
append_example(api.md cpp author.cc)
file(WRITE "${folder}/CMakeLists.txt" [[
cmake_minimum_required(VERSION 3.24)
project(user CXX)
add_executable(engine engine.cc)
add_executable(author author.cc)
target_link_libraries(author PRIVATE lanewise::lanewise)
]])
append_example(deployment.md cmake CMakeLists.txt)

run("${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${folder}/first")
file(RENAME "${folder}/first" "${folder}/moved")
run("${CMAKE_COMMAND}" -B build -G "${GENERATOR}" "-DCMAKE_MAKE_PROGRAM=${MAKE}"
    "-DCMAKE_PREFIX_PATH=${folder}/moved" "-DCMAKE_CXX_COMPILER=${COMPILER}"
    "-DCMAKE_EXE_LINKER_FLAGS=${LINK_OPTIONS}")
run("${CMAKE_COMMAND}" --build build)
run("${folder}/build/engine" "${BUNDLE}")
run("${folder}/build/author")
file(REMOVE_RECURSE "${folder}")
