# Writes the source of `web_files()`, which holds the JavaScript runtime that bundles carry.

file(GLOB web_paths CONFIGURE_DEPENDS web/lanewise.*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${web_paths})
set(web_rows "")
foreach(path IN LISTS web_paths)
  cmake_path(GET path FILENAME name)
  file(READ "${path}" text)
  string(APPEND web_rows "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()

set(web_source "${PROJECT_BINARY_DIR}/generated/web_files.cc")
file(CONFIGURE OUTPUT "${web_source}" @ONLY CONTENT [[
#include "export/parts.h"

lanewise::exporting::Files lanewise::exporting::web_files() {
  return {
@web_rows@  };
}
]])
