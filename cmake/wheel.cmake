# What the Python wheel holds beside its modules. A wheel cannot hold links, so the library goes in under its plain name.
install(FILES $<TARGET_FILE:decisor> DESTINATION decisor RENAME libdecisor${CMAKE_SHARED_LIBRARY_SUFFIX})
install(TARGETS decisor_program DESTINATION "${SKBUILD_SCRIPTS_DIR}")
