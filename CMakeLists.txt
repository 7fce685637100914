cmake_minimum_required(VERSION 3.25)
project(berth VERSION 0.1.0 LANGUAGES CXX)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/modules.cmake)
include(cmake/embed.cmake)
include(cmake/wire.cmake)

# One target a folder, each naming what it may use.
berth_module(base PRIVATE nlohmann_json::nlohmann_json)
berth_module(api USES base PRIVATE simdjson::simdjson PkgConfig::yaml)
berth_module(cel USES base PRIVATE PkgConfig::re2 nlohmann_json::nlohmann_json)
berth_module(workload USES api)
berth_module(devices USES api cel)
berth_module(core/constraints USES api)
berth_module(core/quota USES workload)
berth_module(core/ledger USES workload devices core/quota core/constraints)
berth_module(core/placement USES core/ledger)
berth_module(core/eviction USES core/placement)
berth_module(core/engine USES core/eviction)
berth_module(simulate USES core/engine)
berth_module(simulate/report COLD USES simulate)
berth_module(kube USES api PRIVATE CURL::libcurl nlohmann_json::nlohmann_json)
berth_module(live USES kube PRIVATE PkgConfig::httplib)
berth_module(rpc COLD USES kube PRIVATE grpc++ grpc gpr absl_synchronization)
berth_module(cmdline COLD USES kube PRIVATE CLI11::CLI11)
berth_module(scheduler USES core/engine live PRIVATE nlohmann_json::nlohmann_json)
berth_module(sandbox COLD USES kube PRIVATE OpenSSL::Crypto)
berth_module(cli COLD USES cmdline scheduler sandbox simulate/report)

berth_embed(berth_sandbox crds.inc deploy/helm/berth/crds/*.yaml)

add_executable(berth src/cli/main.cc)
target_link_libraries(berth PRIVATE berth_cli fmt::fmt)
target_precompile_headers(berth REUSE_FROM precompiled)
set_source_files_properties(src/cmdline/command.cc PROPERTIES COMPILE_DEFINITIONS BERTH_VERSION="${PROJECT_VERSION}")

# kubectl runs a program of this name on the PATH as `kubectl berth`.
add_custom_command(TARGET berth POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink berth $<TARGET_FILE_DIR:berth>/kubectl-berth)
install(TARGETS berth)
install(PROGRAMS $<TARGET_FILE_DIR:berth>/kubectl-berth TYPE BIN)

if(BUILD_TESTING)
  add_executable(kube_probe tests/e2e/kube_probe.cc)
  target_link_libraries(kube_probe PRIVATE berth_kube fmt::fmt)
  target_precompile_headers(kube_probe REUSE_FROM precompiled)
  set_target_properties(kube_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)
endif()

include(cmake/benchmarks.cmake)
