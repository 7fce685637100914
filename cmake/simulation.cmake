# The fake API server that unit tests share, and build/test/live_sim, which runs the live loop on it under faults.
if(NOT BUILD_TESTING)
  return()
endif()

# The loop and the transport that tests drive by hand.
add_library(fake_client STATIC tests/k8s/client/fake.cc)
target_include_directories(fake_client PUBLIC tests)
target_link_libraries(fake_client PUBLIC berth_k8s_client PRIVATE fmt::fmt)
target_precompile_headers(fake_client REUSE_FROM precompiled)
foreach(test IN ITEMS k8s_client_test k8s_runtime_test scheduler_inputs_test)
  target_link_libraries(${test} PRIVATE fake_client)
endforeach()
target_include_directories(model_devices_test PRIVATE tests)
foreach(test IN ITEMS core_ledger_test core_placement_test core_eviction_test)
  target_include_directories(${test} PRIVATE tests)
endforeach()

file(GLOB fake_server_sources CONFIGURE_DEPENDS tests/fake_server/*.cc)
add_library(fake_server STATIC ${fake_server_sources})
target_include_directories(fake_server PUBLIC tests)
target_link_libraries(fake_server PUBLIC fake_client nlohmann_json::nlohmann_json PRIVATE fmt::fmt)
target_precompile_headers(fake_server REUSE_FROM precompiled)
target_link_libraries(scheduler_test PRIVATE fake_server)
target_link_libraries(controllers_jobs_test PRIVATE fake_server)
target_link_libraries(controllers_stored_pod_test PRIVATE fake_server)

# Its own files only arrange things, so they are optimised lightly. Writing and parsing JSON is the library's work.
file(GLOB sim_sources CONFIGURE_DEPENDS tests/sim/*.cc)
add_executable(live_sim ${sim_sources})
target_link_libraries(live_sim PRIVATE fake_server berth_scheduler fmt::fmt)
target_compile_options(live_sim PRIVATE ${berth_cold_options})
target_precompile_headers(live_sim REUSE_FROM precompiled_cold)
set_target_properties(live_sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)

if(BERTH_SANITIZERS)
  # `./dev test sanitize` builds NAME_test for each test.
  add_custom_target(live_sim_test DEPENDS live_sim)
  add_test(NAME live_sim COMMAND live_sim 0 100)
else()
  add_test(NAME live_sim COMMAND live_sim)
  add_test(NAME live_sim_check COMMAND live_sim check)
endif()
