include(CMakePackageConfigHelpers)

install(TARGETS decisor EXPORT decisor)
install(TARGETS decisor_program)
install(FILES include/decisor.h TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs deploy examples TYPE DOC)

add_executable(decisor_manual tools/manual.c)
target_link_libraries(decisor_manual PRIVATE decisor_commands decisor_core)
function(decisor_describe form name destination)
  set(output "${PROJECT_BINARY_DIR}/manual.${form}")
  add_custom_command(OUTPUT "${output}" COMMAND decisor_manual ${form} > "${output}" DEPENDS decisor_manual)
  add_custom_target(manual_${form} ALL DEPENDS "${output}")
  install(FILES "${output}" DESTINATION "${destination}" RENAME ${name})
endfunction()
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  decisor_describe(man decisor.1 "${CMAKE_INSTALL_MANDIR}/man1")
  decisor_describe(bash decisor "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
  decisor_describe(zsh _decisor "${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions")
  # Debian's zsh searches the first under /usr, and any zsh this one under /usr/local.
  install(FILES "${PROJECT_BINARY_DIR}/manual.zsh" DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/site-functions" RENAME _decisor)
  decisor_describe(fish decisor.fish "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d")
endif()

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/decisor")
install(EXPORT decisor NAMESPACE decisor:: FILE decisor-config.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(decisor-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/decisor-config-version.cmake" DESTINATION "${package_folder}")

# Relative paths keep the file right under whatever prefix it is installed.
file(RELATIVE_PATH DECISOR_PC_TO_INCLUDE "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/decisor.pc.in decisor.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/decisor.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
