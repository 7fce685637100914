# build/bin/core_bench, from bench/*.cc. It is not part of the default build, and needs Google Benchmark.
add_custom_target(benchmarks)

find_package(benchmark QUIET)
file(GLOB benchmark_sources CONFIGURE_DEPENDS bench/*.cc)
if(benchmark_FOUND AND benchmark_sources)
  add_executable(core_bench EXCLUDE_FROM_ALL ${benchmark_sources})
  target_link_libraries(core_bench PRIVATE berth_core_engine fmt::fmt benchmark::benchmark_main)
  target_precompile_headers(core_bench REUSE_FROM precompiled)
  add_dependencies(benchmarks core_bench)
endif()
