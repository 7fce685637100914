# Precompiled headers, each built once and shared: for the product, for its COLD modules and for the tests.
# -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON builds without them.
set(berth_common_headers
    <algorithm> <array> <chrono> <cstdint> <deque> <expected> <filesystem> <functional> <map> <memory> <optional>
    <ranges> <set> <span> <string> <string_view> <unordered_map> <unordered_set> <utility> <variant> <vector>
    <fmt/format.h> <fmt/ranges.h>)

file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/empty.cc CONTENT "")

add_library(precompiled OBJECT EXCLUDE_FROM_ALL ${CMAKE_BINARY_DIR}/empty.cc)
target_link_libraries(precompiled PRIVATE fmt::fmt)
target_precompile_headers(precompiled PRIVATE ${berth_common_headers})
set_target_properties(precompiled PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_library(precompiled_cold OBJECT EXCLUDE_FROM_ALL ${CMAKE_BINARY_DIR}/empty.cc)
target_compile_options(precompiled_cold PRIVATE ${berth_cold_options})
target_link_libraries(precompiled_cold PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
target_precompile_headers(precompiled_cold PRIVATE ${berth_common_headers} <coroutine> <fstream> <list> <sstream>
                          <nlohmann/json.hpp>)
set_target_properties(precompiled_cold PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

if(BUILD_TESTING)
  add_library(precompiled_for_tests OBJECT EXCLUDE_FROM_ALL ${CMAKE_BINARY_DIR}/empty.cc)
  target_compile_options(precompiled_for_tests PRIVATE ${berth_test_options})
  target_link_libraries(precompiled_for_tests PRIVATE fmt::fmt GTest::gmock)
  target_precompile_headers(precompiled_for_tests PRIVATE ${berth_common_headers} <random> <gmock/gmock.h>
                            <gtest/gtest.h>)
  set_target_properties(precompiled_for_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
