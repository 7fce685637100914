include(cmake/precompiled.cmake)

# berth_module(FOLDER [USES folder...] [PRIVATE library...])
#
# Makes the library berth_FOLDER from src/FOLDER/*.cc, and the test program FOLDER_test from the *_test.cc files
# there. A slash in FOLDER becomes an underscore.
function(berth_module folder)
  cmake_parse_arguments(ARG "" "" "USES;PRIVATE" ${ARGN})
  string(REPLACE "/" "_" name ${folder})
  list(TRANSFORM ARG_USES REPLACE "/" "_")
  list(TRANSFORM ARG_USES PREPEND berth_)

  file(GLOB sources CONFIGURE_DEPENDS src/${folder}/*.cc)
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$")

  if(sources)
    add_library(berth_${name} STATIC ${sources})
    target_include_directories(berth_${name} PUBLIC src)
    target_link_libraries(berth_${name} PUBLIC ${ARG_USES} PRIVATE fmt::fmt ${ARG_PRIVATE})
    target_precompile_headers(berth_${name} REUSE_FROM precompiled)
  else()
    add_library(berth_${name} INTERFACE)
    target_include_directories(berth_${name} INTERFACE src)
    target_link_libraries(berth_${name} INTERFACE ${ARG_USES})
  endif()

  if(BUILD_TESTING AND tests)
    add_executable(${name}_test ${tests})
    target_compile_options(${name}_test PRIVATE ${berth_test_options})
    target_precompile_headers(${name}_test REUSE_FROM precompiled_for_tests)
    target_compile_definitions(${name}_test PRIVATE BERTH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_link_libraries(${name}_test PRIVATE berth_${name} fmt::fmt ${ARG_PRIVATE} GTest::gmock GTest::gtest_main)
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()
