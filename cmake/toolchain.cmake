set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

# Without a preset, build as the default one does.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 8)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
endif()

# No NDEBUG: invariants are checked in every build. -g1 is enough for profiles and backtraces.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")

# Designated initializers leave fields out on purpose. g++ 12 reports -Wrestrict falsely in std::string.
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-shadow -Wshadow=local)
  # In a batch, g++ takes every source file for a header.
  add_compile_options(-Wno-subobject-linkage)
else()
  # libstdc++ 12 calls a deprecated function in std::stable_sort, and clang blames the caller.
  add_compile_options(-Wno-deprecated-declarations)
endif()

# Some libraries add -pthread, and a precompiled header serves only files that agree with it on that.
add_compile_options(-pthread)

# Tests are mostly macros, which take far longer to optimise than to run.
set(berth_test_options -O0)
set(berth_cold_options -Og)

# For the presets that build with clang. Unoptimised, since instrumented code takes longer to optimise than to test.
if(BERTH_SANITIZERS)
  add_compile_options(-fsanitize=${BERTH_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1
                      -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${BERTH_SANITIZERS})
  set(berth_cold_options "")
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # The sloppiness lets ccache work with precompiled headers; depend mode saves a preprocessor run on each miss.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros
                                  CCACHE_DEPEND=1 CCACHE_INODECACHE=1 ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
