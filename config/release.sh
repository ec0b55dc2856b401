#!/usr/bin/env bash
# Writes a clusterctl repository. It builds nothing, and needs only bash, sed and coreutils.
# `config/release.sh image` prints the name of the image that the release refers to.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
version=${VERSION:-$(sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml")}
version=v${version#v}
registry=${REGISTRY:-registry.invalid}
image=${registry%/}/quorate:${TAG:-${version/+/_}}
dist=${DIST:-$root/dist}

die() {
    echo "release: $*" >&2
    exit 1
}

check() {
    [[ $version =~ ^v([0-9]+)\.([0-9]+)\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]] ||
        die "VERSION must be a version such as v0.1.0, not ${version#v}"
    local major=${BASH_REMATCH[1]} minor=${BASH_REMATCH[2]}
    [[ $(tr -d ' \r\n' <"$root/metadata.yaml") == *"major:${major}minor:${minor}contract:"* ]] ||
        die "metadata.yaml has no release series $major.$minor, so clusterctl would refuse $version"
    [[ $image =~ ^[A-Za-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)+:[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$ ]] ||
        die "$image is not an image's name: REGISTRY is HOST[:PORT][/PATH], and TAG is letters, digits and _.-"
}

# A flag that ends in `# variable NAME` becomes that variable, with its value as the default.
components() {
    local file
    for file in "$root"/config/{rbac,crd,manager}/*.yaml; do
        [[ $file == */kustomization.yaml ]] && continue
        echo ---
        # shellcheck disable=SC2016 # clusterctl expands these.
        sed -E -e 's/(--[a-z-]+)=(.*) # variable ([A-Z_]+)/\1=${\3:=\2}/' \
            -e "s|image: registry.invalid/quorate:.*|image: $image|" "$file"
    done
}

check
if [[ ${1:-} == image ]]; then
    echo "$image"
    exit
fi

mkdir -p -- "$dist"
dist=$(cd -- "$dist" && pwd)
folder=$dist/control-plane-quorate/$version
rm -rf "$folder"
mkdir -p "$folder"
cp "$root/metadata.yaml" "$root"/config/templates/*.yaml "$folder"
components >"$folder/control-plane-components.yaml"
cat >"$dist/clusterctl.yaml" <<YAML
providers:
  - name: quorate
    type: ControlPlaneProvider
    url: |-
      $dist/control-plane-quorate/latest/control-plane-components.yaml
YAML
echo "release: wrote $folder, for the image $image"
