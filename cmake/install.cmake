include(CMakePackageConfigHelpers)

install(TARGETS decisor EXPORT decisor)
install(TARGETS decisor_program)
install(FILES include/decisor.h TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/decisor")
install(EXPORT decisor NAMESPACE decisor:: FILE decisor-config.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(decisor-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/decisor-config-version.cmake" DESTINATION "${package_folder}")

# Relative paths keep the file right under whatever prefix it is installed.
file(RELATIVE_PATH DECISOR_PC_TO_INCLUDE "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/decisor.pc.in decisor.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/decisor.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
