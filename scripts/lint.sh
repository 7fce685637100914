# shellcheck shell=bash
# ./dev lint. Every check runs, even after one has failed.

check_format() {
  find src bench tests \( -name '*.cc' -o -name '*.h' \) -print0 | xargs -0 clang-format-19 --dry-run --Werror
}

# The lint preset makes one translation unit of each target, and the common headers are precompiled.
# clang-tidy 22 no longer searches the headers of libraries, which makes it more than twice as fast as 19.
check_cpp() {
  local folder units=()
  for folder in "$@"; do
    folder=${folder#src/}
    folder=${folder%/}
    [[ -d src/$folder ]] || die "src/$folder is not a folder"
    units+=("/(berth_${folder//\//_}(_[a-z]+)?|${folder//\//_}(_[a-z]+)?_test)\\.dir/")
  done
  cmake --preset lint --log-level=WARNING >/dev/null &&
    CCACHE_DISABLE=1 cmake --build build/lint --target precompiled precompiled_cold precompiled_for_tests -- --quiet &&
    run-clang-tidy-22 -p build/lint -j "$(nproc)" -quiet "${units[@]}" 2>&1 |
    { grep -Ev '^([0-9]+ warnings? generated\.)?$' || true; }
}

check_python() {
  local status=0
  "$RUFF" format --diff --quiet || status=1
  "$RUFF" check --quiet || status=1
  "$(python_with mypy)" -m mypy || status=1
  return "$status"
}

check_shell() {
  shellcheck --external-sources dev .ci/run scripts/*.sh
}

lint() {
  need_packages "${BUILD_PACKAGES[@]}" "${LINT_PACKAGES[@]}"
  need_ruff
  local check failed=()
  for check in format python shell cpp; do
    say "Checking $check"
    "check_$check" "$@" || failed+=("$check")
  done
  ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
  say "Lint is clean"
}
