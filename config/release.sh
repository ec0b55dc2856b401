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
    for file; do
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

# provider LABEL TYPE TEMPLATES FILE...
provider() {
    local label=$1 type=$2 templates=$3 folder=$dist/$1-quorate/$version
    shift 3
    rm -rf "$folder"
    mkdir -p "$folder"
    cp "$root/metadata.yaml" "$templates"/*.yaml "$folder"
    components "$@" >"$folder/$label-components.yaml"
    cat >>"$dist/clusterctl.yaml" <<YAML
  - name: quorate
    type: $type
    url: |-
      $dist/$label-quorate/latest/$label-components.yaml
YAML
    echo "release: wrote $folder, for the image $image"
}

mkdir -p -- "$dist"
dist=$(cd -- "$dist" && pwd)
echo providers: >"$dist/clusterctl.yaml"
provider control-plane ControlPlaneProvider "$root/config/templates" "$root"/config/{rbac,crd,manager}/*.yaml
provider infrastructure InfrastructureProvider "$root/config/infrastructure/templates" "$root"/config/infrastructure/*.yaml
