# shellcheck shell=bash
# ./dev test guest: a profile on Debian's real-time kernel, in QEMU.

GUEST_PACKAGES=(binutils busybox-static cpio qemu-system-x86 rt-tests)
GUEST_KERNEL="$CACHE/guest/vmlinuz"

# Only unpacks the image. Installing the package would change this machine's boot loader.
need_guest_kernel() {
  [[ -f $GUEST_KERNEL ]] && return
  local work package status=0
  say "Fetching Debian's real-time kernel into $GUEST_KERNEL"
  as_root apt-get update -qq || warn "some package lists could not be updated"
  package=$(apt-cache depends linux-image-rt-amd64 | awk '/Depends/ { print $2; exit }')
  work=$(mktemp -d)
  (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package" &&
    dpkg-deb --fsys-tarfile ./*.deb | tar --extract --wildcards './boot/vmlinuz-*' &&
    install -D boot/vmlinuz-* "$GUEST_KERNEL") || status=1
  rm -rf "$work"
  return "$status"
}

# The options go to pytest.
test_guest() {
  [[ $(uname -m) == x86_64 ]] || die "the guest runs this machine's programs, which must be for x86_64"
  need_packages "${GUEST_PACKAGES[@]}"
  need_guest_kernel || die "could not fetch the package that linux-image-rt-amd64 depends on"
  say "Tests in a real-time guest"
  BERTH_GUEST_KERNEL=$GUEST_KERNEL "$(python_with pytest)" -m pytest tests/e2e/test_guest.py "$@"
}
