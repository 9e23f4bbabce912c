# shellcheck shell=bash
# Functions that install what the checks need. Source this file from the repository's root.

debian_package() {  # PROGRAM PACKAGE
    command -v "$1" >/dev/null && return
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    if ! { "${apt[@]}" update && "${apt[@]}" install --no-install-recommends "$2"; }; then
        echo "CI needs $1 on the PATH, and could not install the package $2." >&2
        exit 1
    fi
}

conda_environment() {  # NAME PACKAGE...
    local folder="$PWD/.envs/$1"
    shift
    [ "$(cat "$folder/ready" 2>/dev/null)" = "$*" ] && return
    command -v micromamba >/dev/null || { echo "CI needs micromamba on the PATH." >&2; exit 1; }
    rm -rf "$folder"
    micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
    echo "$*" >"$folder/ready"
}

# DGL 2.3.0 with torch 2.3 and numpy 1.26, as GraphStorm has them. The build is the one without CUDA.
graphstorm_environment() {
    conda_environment graphstorm python=3.11 "dgl=2.3.0=py311h1772aec_0" "torchdata<0.10" pyarrow
}
