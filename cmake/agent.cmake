# build/bin/berth-agent, and the stand-in for NVIDIA's library that its tests load.
berth_module(model/machine COLD USES base PRIVATE PkgConfig::hwloc)
berth_module(model/gpu_reports COLD USES k8s/api)
berth_module(agent/nvml COLD USES base PRIVATE ${CMAKE_DL_LIBS})
berth_module(agent/node COLD USES agent/nvml model/machine model/tuning k8s/runtime agent/rpc PRIVATE berth_agent_wire)
berth_module(agent/report COLD USES agent/node model/gpu_reports)
berth_module(agent/usage COLD USES agent/node model/gpu_reports)
berth_module(agent/runtime COLD USES agent/node)
# The hook runs in any image, so it is static, and takes none of the build's flags, such as a sanitizer's.
set(hook_program ${CMAKE_BINARY_DIR}/cuda-hook)
add_custom_command(OUTPUT ${hook_program} DEPENDS src/agent/hook/main.cc
                   COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 -Wall -Os -static -s -fno-exceptions -Wl,--gc-sections
                           -o ${hook_program} ${PROJECT_SOURCE_DIR}/src/agent/hook/main.cc)
set_source_files_properties(src/agent/runtime/hook.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON
                            OBJECT_DEPENDS ${hook_program} COMPILE_DEFINITIONS BERTH_HOOK_PROGRAM="${hook_program}")
berth_module(agent/cuda COLD USES agent/runtime PRIVATE ${CMAKE_DL_LIBS})
berth_module(agent/inspect COLD USES agent/cuda model/gpu_reports)
berth_module(agent/selftest COLD USES agent/inspect)
berth_module(agent/dra COLD USES agent/runtime PRIVATE berth_agent_wire)
berth_module(agent/plugin COLD USES agent/dra PRIVATE berth_agent_wire)
berth_module(agent/imex COLD USES agent/dra model/domains)
berth_module(agent COLD USES tools/cmdline agent/plugin agent/imex agent/selftest agent/report agent/usage)

add_executable(berth-agent src/agent/main.cc)
target_link_libraries(berth-agent PRIVATE berth_agent fmt::fmt)
target_precompile_headers(berth-agent REUSE_FROM precompiled)

if(BUILD_TESTING)
  add_library(fake_nvml MODULE tests/fake_nvml/devices.cc tests/fake_nvml/mig.cc tests/fake_nvml/readings.cc
                               tests/fake_nvml/world.cc tests/fake_nvml/cuda.cc)
  target_include_directories(fake_nvml PRIVATE src)
  target_compile_options(fake_nvml PRIVATE ${berth_test_options})
  target_link_libraries(fake_nvml PRIVATE nlohmann_json::nlohmann_json)
  set_target_properties(fake_nvml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)
endif()

# Compiles only if our declarations agree with NVIDIA's header, which `./dev nvml` puts in place.
add_library(nvml_abi_check OBJECT EXCLUDE_FROM_ALL tests/fake_nvml/check_abi.cc)
target_include_directories(nvml_abi_check PRIVATE src ${CMAKE_BINARY_DIR}/nvml/include)
target_compile_options(nvml_abi_check PRIVATE -Wno-deprecated-declarations)
set_target_properties(nvml_abi_check PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
