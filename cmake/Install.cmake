# `cmake --install`: the headers, the two libraries, and what `find_package(lanewise)` reads.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/lanewise")

set_target_properties(lanewise_runtime PROPERTIES EXPORT_NAME runtime)
install(TARGETS lanewise lanewise_runtime EXPORT lanewise_targets
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/lanewise TYPE INCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)
install(EXPORT lanewise_targets NAMESPACE lanewise:: FILE lanewiseTargets.cmake
        DESTINATION "${package_folder}")

file(CONFIGURE OUTPUT lanewiseConfig.cmake @ONLY CONTENT [[
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/lanewiseTargets.cmake")
]])
write_basic_package_version_file(lanewiseConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/lanewiseConfig.cmake"
              "${PROJECT_BINARY_DIR}/lanewiseConfigVersion.cmake" DESTINATION "${package_folder}")
