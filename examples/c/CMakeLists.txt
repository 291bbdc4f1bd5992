cmake_minimum_required(VERSION 3.21)
project(ask LANGUAGES C)

find_package(decisor REQUIRED)
add_executable(ask ask.c)
target_link_libraries(ask PRIVATE decisor::decisor)
