# bin/fuzzer, from tests/fuzz/*.cc, which the fuzz preset builds. Under any other it is only there for clang-tidy.
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.cc)
add_executable(fuzzer EXCLUDE_FROM_ALL ${fuzz_sources})
target_include_directories(fuzzer PRIVATE tests)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
target_precompile_headers(fuzzer REUSE_FROM precompiled)

# These parsers are taken out of their modules, which would bring the whole engine with them.
add_library(fuzzed_parsers OBJECT EXCLUDE_FROM_ALL src/k8s/runtime/protobuf.cc src/tools/simulate/csv.cc src/tools/simulate/spelling.cc)
target_link_libraries(fuzzed_parsers PUBLIC berth_model_cel berth_k8s_client fmt::fmt protobuf)
target_precompile_headers(fuzzed_parsers REUSE_FROM precompiled)
set_target_properties(fuzzed_parsers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(fuzzer PRIVATE fuzzed_parsers fake_client)
