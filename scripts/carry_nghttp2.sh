#!/usr/bin/env bash
# Puts conda-forge's libnghttp2, which needs only glibc 2.17, into an unpacked sdist, so that its wheels carry it.
# Usage: carry_nghttp2.sh SOURCE_DIRECTORY. Needs micromamba.
set -euo pipefail
carried=$1/quotad/rpc/http2/carried
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

micromamba create --quiet --yes --no-deps --prefix "$scratch/conda" --channel conda-forge 'libnghttp2>=1.68.1'
package=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' \
    <"$scratch"/conda/conda-meta/libnghttp2-*.json)
mkdir -p "$carried"
cp --dereference "$package/lib/libnghttp2.so.14" "$package/info/licenses/COPYING" "$carried"
