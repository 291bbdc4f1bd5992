find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# Each file of unit/ is one test program. They run in this folder, where models/ is.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS unit_tests)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE decisor_core "${CMOCKA_LIBRARY}")
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "DECISOR_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache;HF_HUB_OFFLINE=1")
endforeach()

add_executable(encode tools/encode.c)
target_link_libraries(encode PRIVATE decisor_core)
