#!/usr/bin/env bash
# usage: scripts/package.sh deb|image|rootfs FOLDER
#
# Packs what build/ holds into FOLDER, and prints the path of the result. It needs Debian's tools, and no network.
#   deb     a Debian package
#   image   an OCI archive of localhost/berth:VERSION, which containerd, podman and skopeo read
#   rootfs  that image's files, for the Containerfile
set -euo pipefail
shopt -s inherit_errexit
umask 022

if (($# != 2)) || [[ ! $1 =~ ^(deb|image|rootfs)$ ]]; then
  echo "usage: $0 deb|image|rootfs FOLDER" >&2
  exit 2
fi
mkdir -p "$2"
output=$(realpath "$2")
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

VERSION=$(sed -n 's/^project(berth VERSION \([^ ]*\) .*/\1/p' CMakeLists.txt)
ARCHITECTURE=$(dpkg --print-architecture)
SUMMARY="GPU scheduler and node agent for Kubernetes"
NONROOT=65532
OCI=application/vnd.oci.image
# The same build gives the same bytes.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || stat -c %Y CMakeLists.txt)}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# install_into ROOT [OPTION...]
install_into() { DESTDIR=$1 cmake --install build --prefix /usr --strip "${@:2}" >/dev/null; }

# Prints the packages that those programs need, with versions, as a Depends field.
dependencies_of() {
  mkdir -p "$work/debian"
  touch "$work/debian/control"
  (cd "$work" && dpkg-shlibdeps --warnings=0 -O "$@") | sed -n 's/^shlibs:Depends=//p'
}

make_deb() {
  local root=$work/debian/berth file=$output/berth_${VERSION}_$ARCHITECTURE.deb depends
  mkdir -p "$root/DEBIAN"
  install_into "$root"
  depends=$(dependencies_of "$root"/usr/bin/{berth,berth-agent})
  cat >"$root/DEBIAN/control" <<END
Package: berth
Version: $VERSION
Architecture: $ARCHITECTURE
Maintainer: ${DEBFULLNAME:-The berth authors} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
Depends: $depends, tzdata
Recommends: ca-certificates
Suggests: kubernetes-client, rt-tests
Section: admin
Priority: optional
Description: $SUMMARY
 berth allocates devices, gives queues elastic quota and starts gangs whole.
 berth-agent offers a node's GPUs, watches their health and tunes the node.
 The Helm chart and the examples are in /usr/share/berth. No service is started.
END
  (cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
  dpkg-deb --root-owner-group -Zgzip -z1 --build "$root" "$file" >/dev/null
  echo "$file"
}

# Prints the shared libraries that those programs load.
libraries_of() {
  local found libc
  found=$(ldd "$@" | grep -oP '\s\K/\S+(?= \()' | sort -u)
  libc=$(grep '/libc\.so' <<<"$found")
  # The host's NVML, which the agent loads, still asks for these parts of the C library by name.
  printf '%s\n' "$found" "${libc%/*}"/lib{dl.so.2,pthread.so.0,rt.so.1}
}

make_rootfs() {
  local root=$1 libraries library package
  install_into "$root" --component programs
  mapfile -t libraries < <(libraries_of "$root"/usr/bin/{berth,berth-agent})
  for library in "${libraries[@]}"; do install -D "$library" "$root$library"; done
  # dpkg knows a library under /lib or under /usr/lib, and complains of the other.
  for package in $({ dpkg-query --search "${libraries[@]}" "${libraries[@]/#//usr}" 2>/dev/null || true; } |
    grep -v '^diversion' | cut -d: -f1 | sort -u); do
    [[ ! -f /usr/share/doc/$package/copyright ]] || install -D -m 644 {,"$root"}"/usr/share/doc/$package/copyright"
    # Where scanners look for the versions in an image that has no dpkg.
    dpkg-query --status "$package:$ARCHITECTURE" | install -D -m 644 /dev/stdin "$root/var/lib/dpkg/status.d/$package"
  done
  # For a CronJob's timeZone. The folders that are left out repeat the rest.
  tar --create --exclude=zoneinfo/{posix,right,localtime} -C / usr/share/zoneinfo usr/share/doc/tzdata/copyright |
    tar --extract -C "$root"
  install -D -m 644 LICENSE "$root/usr/share/doc/berth/copyright"
  install -D -m 644 /etc/os-release "$root/etc/os-release"
  printf '%s\n' root:x:0:0::/:/sbin/nologin "nonroot:x:$NONROOT:$NONROOT::/:/sbin/nologin" >"$root/etc/passwd"
  install -d -m 1777 "$root/tmp"
}

archive_of() { tar --create --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner -C "$@"; }
digest_of() { sha256sum "$1" | cut -d' ' -f1; }

# store MEDIA_TYPE: keeps its input as a blob, and prints the blob's descriptor.
store() {
  local digest blobs=$work/layout/blobs/sha256
  mkdir -p "$blobs"
  cat >"$work/blob"
  digest=$(digest_of "$work/blob")
  mv "$work/blob" "$blobs/$digest"
  printf '{"mediaType":"%s.%s","digest":"sha256:%s","size":%s}' "$OCI" "$1" "$digest" "$(stat -c %s "$blobs/$digest")"
}

make_image() {
  local file=$output/berth_${VERSION}_$ARCHITECTURE.oci.tar name=localhost/berth:$VERSION layer config manifest
  make_rootfs "$work/rootfs"
  archive_of "$work/rootfs" . >"$work/layer.tar"
  layer=$(gzip -1 --no-name <"$work/layer.tar" | store layer.v1.tar+gzip)
  config=$(store config.v1+json <<END
{
  "architecture": "$ARCHITECTURE",
  "os": "linux",
  "created": "$(date -u -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)",
  "config": {
    "User": "$NONROOT:$NONROOT",
    "Env": ["PATH=/usr/bin"],
    "Entrypoint": ["berth"],
    "Labels": {"org.opencontainers.image.version": "$VERSION", "org.opencontainers.image.description": "$SUMMARY"}
  },
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(digest_of "$work/layer.tar")"]}
}
END
  )
  manifest=$(jq -nc --arg type "$OCI.manifest.v1+json" --argjson config "$config" --argjson layer "$layer" \
    '{schemaVersion: 2, mediaType: $type, config: $config, layers: [$layer]}' | store manifest.v1+json)
  jq -c --arg name "$name" '.annotations = {"io.containerd.image.name": $name, "org.opencontainers.image.ref.name": $name}
    | {schemaVersion: 2, manifests: [.]}' <<<"$manifest" >"$work/layout/index.json"
  echo '{"imageLayoutVersion": "1.0.0"}' >"$work/layout/oci-layout"
  archive_of "$work/layout" oci-layout index.json blobs >"$file"
  echo "$file"
}

case $1 in
  deb) make_deb ;;
  image) make_image ;;
  rootfs)
    make_rootfs "$output"
    echo "$output"
    ;;
esac
