#!/bin/sh
# The Debian and Ubuntu packages that dptlua needs.
#
#   packages.sh install GROUP...   install those that are missing, through sudo unless root
#   packages.sh check-tools        fail if CMake cannot even start; CMake reports the rest itself
set -eu

packages_of() {
    case $1 in
    build)
        echo gcc libc6-dev make cmake pkg-config libopenmpi-dev openmpi-bin \
            libopenblas-openmp-dev libhdf5-dev zlib1g-dev libjpeg-dev libpng-dev libedit-dev \
            libwebp-dev libtiff-dev libstb-dev libzip-dev liblzf-dev libexpat1-dev libcurl4-openssl-dev \
            liblua5.4-dev lua-argparse lua-dkjson lua-filesystem lua-yaml
        ;;
    run) echo dataset-fashion-mnist ;;
    test) echo g++ lua5.4 lua-busted lua-socket libcmocka-dev bsdutils iproute2 python3 ;;
    bench) echo python3-venv python3-dev g++ libtcmalloc-minimal4 ;;
    bundle) echo lua-busted patchelf xz-utils ;;
    package) echo dpkg-dev file ;;
    minimal-root) echo git mmdebstrap ;;
    fuzz) echo clang libclang-rt-dev ;;
    lint) echo git clang-format clang-tidy libomp-dev lua5.4 lua-check shellcheck ;;
    *)
        echo "packages.sh: there is no group '$1'" >&2
        exit 2
        ;;
    esac
}

has() {
    command -v "$1" >/dev/null
}

# A package also counts when another provides it, as libtcmalloc-minimal4t64 does on Ubuntu.
installed_names() {
    dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Provides}\n' |
        sed -n 's/^installed //p' | tr -s ', ' '\n'
}

# Sets $missing to the packages of the groups that are not installed, each after a space.
find_missing() {
    installed=$(installed_names)
    missing=
    for group; do
        packages=$(packages_of "$group")
        for package in $packages; do
            echo "$installed" | grep -qxF "$package" || missing="$missing $package"
        done
    done
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        sudo "$@"
    fi
}

install() {
    # Elsewhere nothing is installed, and the build names what it lacks.
    has apt-get || return 0
    find_missing "$@"
    [ -n "$missing" ] || return 0
    if [ "$(id -u)" != 0 ] && ! has sudo; then
        echo "Packages are missing and there is no sudo. As root, run: apt-get install$missing" >&2
        exit 1
    fi
    echo "Installing the missing packages:$missing"
    # One unreachable repository makes this fail, and yet the others may hold all that we need.
    as_root apt-get update -qq || true
    # shellcheck disable=SC2086 # a list of words
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $missing
}

check_tools() {
    absent=
    for tool in cmake "${CC:-cc}" pkg-config; do
        has "${tool%% *}" || absent="$absent $tool"
    done
    [ -n "$absent" ] || return 0
    echo "These programs are missing:$absent" >&2
    if has apt-get; then
        find_missing build
        [ -z "$missing" ] || echo "These packages are missing:$missing" >&2
        echo "'make run' and 'make test' install missing packages." >&2
    else
        echo "README.md lists all that the build needs." >&2
    fi
    exit 1
}

case ${1:-} in
install)
    shift
    install "$@"
    ;;
check-tools) check_tools ;;
*)
    echo "usage: packages.sh install GROUP... | check-tools" >&2
    exit 2
    ;;
esac
