# The target `python`: the extension module lanewise._core.

list(TRANSFORM python_path APPEND "/nanobind/cmake" OUTPUT_VARIABLE nanobind_hints)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_hints})

file(GLOB module_sources CONFIGURE_DEPENDS python/src/*.cc)
nanobind_add_module(_core BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11 NOMINSIZE
                    NB_SUPPRESS_WARNINGS ${module_sources})
target_link_libraries(_core PRIVATE lanewise::lanewise lanewise_internal)
add_custom_target(python DEPENDS _core)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION lanewise)
else()
  # Beside the package's sources, so that PYTHONPATH=python imports the checkout.
  set_target_properties(_core PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/lanewise")
endif()
