# shellcheck shell=bash
# ./dev fuzz and ./dev test sanitize. Each preset has a build folder of its own.

# The unit tests of the modules that start threads.
THREADED_TESTS=(agent_rpc_test scheduler_web_test)

configure_sanitized() {
  need_packages "${BUILD_PACKAGES[@]}" "${SANITIZER_PACKAGES[@]}"
  # Without a path, the runtimes look only for the symbolizer of their own release, which is a far larger package.
  local symbolizer
  symbolizer="external_symbolizer_path=$(type -P llvm-symbolizer || true)"
  export ASAN_OPTIONS="$symbolizer" UBSAN_OPTIONS="$symbolizer print_stacktrace=1"
  export TSAN_OPTIONS="$symbolizer suppressions='$PWD/tests/tsan-suppressions.txt'"
  say "Building in build/$1"
  cmake --preset "$1" --log-level=WARNING >/dev/null
}

build_sanitized() {
  cmake --build "build/$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:2}"
}

# run_sanitized PRESET TEST_PROGRAM...
run_sanitized() {
  local names
  names=$(IFS='|' && echo "${*:2}")
  build_sanitized "$@" &&
    ctest --test-dir "build/$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --output-on-failure \
      --no-tests=error --tests-regex "^(${names//_test/})\$"
}

test_sanitize() {
  local status=0 programs
  configure_sanitized asan
  mapfile -t programs < <(ctest --test-dir build/asan --show-only=json-v1 | jq -r '.tests[].name + "_test"')
  run_sanitized asan "${programs[@]}" || status=1
  configure_sanitized tsan
  run_sanitized tsan "${THREADED_TESTS[@]}" || status=1
  return "$status"
}

# fuzz [TARGET] [SECONDS]
fuzz() {
  local all targets seconds=60 argument target failed=()
  mapfile -t all < <(ls tests/fuzz/seeds)
  targets=("${all[@]}")
  for argument in "$@"; do
    if [[ $argument =~ ^[1-9][0-9]*$ ]]; then
      seconds=$argument
    elif [[ " ${all[*]} " == *" $argument "* ]]; then
      targets=("$argument")
    else
      die "$argument is neither a number of seconds nor a fuzz target: ${all[*]}"
    fi
  done
  configure_sanitized fuzz
  build_sanitized fuzz fuzzer
  for target in "${targets[@]}"; do
    say "Fuzzing $target for $seconds s"
    mkdir -p "build/fuzz/corpus/$target"
    # The parsers' own warnings are dropped, and the reports of libFuzzer and the sanitizers kept.
    build/fuzz/bin/fuzzer "--target=$target" "-max_total_time=$seconds" \
      -timeout=30 -close_fd_mask=2 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
      "-artifact_prefix=build/fuzz/$target-" "build/fuzz/corpus/$target" "tests/fuzz/seeds/$target" ||
      failed+=("$target")
  done
  ((${#failed[@]} == 0)) ||
    die "fuzzing failed: ${failed[*]}. To replay an input: build/fuzz/bin/fuzzer --target=TARGET FILE"
}
