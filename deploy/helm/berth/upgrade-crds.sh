#!/usr/bin/env bash
# usage: upgrade-crds.sh [KUBECTL_FLAG...]
#
# Brings berth's CRDs up to this chart's version, and adds those that are missing. Their objects stay as they are.
# A CRD that another project installed, such as Volcano or NVIDIA's driver, is left alone.
set -euo pipefail

foreign=$(kubectl "$@" get crds --selector 'app.kubernetes.io/part-of!=berth' --output name)
for file in "$(dirname "${BASH_SOURCE[0]}")"/crds/*.yaml; do
  name=$(sed -n 's/^  name: //p' "$file")
  if grep -qxF "customresourcedefinition.apiextensions.k8s.io/$name" <<<"$foreign"; then
    echo "$name is not berth's, and is left alone"
  else
    kubectl "$@" apply --server-side --force-conflicts --field-manager berth --filename "$file"
  fi
done
