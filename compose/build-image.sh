#!/bin/sh
# build-image.sh TAG CA_BUNDLE
#
# Builds the controller's image on the base that the arms use, found in the same order as theirs.
set -eu
PULLED=debian:trixie-slim
BOOTSTRAPPED=trufflebench-base:trixie

refuse() {
    printf 'error: %s\n' "$*" >&2
    exit 2
}

has() {
    docker image inspect "$1" >/dev/null 2>&1
}

pulls() {
    [ "${TRUFFLEBENCH_PULL:-}" != never ] && docker pull "$1"
}

scratch=$(mktemp -d "${2%/*}/.build-XXXXXX") # in the cache, since /tmp may forbid programs
trap 'rm -r "$scratch"' EXIT
trap 'exit 130' HUP TERM

if base=${TRUFFLEBENCH_CONTROLLER_BASE:-} && [ "$base" ]; then
    has "$base" || pulls "$base" ||
        refuse "TRUFFLEBENCH_CONTROLLER_BASE is $base, which is not in the engine and cannot be" \
            "pulled. Correct it, or unset it."
elif has $PULLED; then
    base=$PULLED
elif has $BOOTSTRAPPED; then
    base=$BOOTSTRAPPED
elif pulls $PULLED; then
    base=$PULLED
elif python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    python3 -I compose/bootstrap.py "$scratch/packages"
    base=$BOOTSTRAPPED
else
    refuse "$PULLED cannot be pulled, and making an equivalent needs python3, 3.11 or later," \
        "on the host. Install it, or bring the image with \`docker load\`."
fi

if [ -z "${http_proxy:-}" ] && command -v apt-config >/dev/null; then
    eval "$(apt-config shell http_proxy Acquire::http::Proxy)"
    export http_proxy
fi

echo "Building the controller's image"
cp "$2" "$scratch/ca-bundle.crt"
cp compose/Dockerfile "$scratch"
tar -c -C "$scratch" Dockerfile ca-bundle.crt |
    ftp_proxy="${TRUFFLEBENCH_DEBIAN_MIRROR:-} ${TRUFFLEBENCH_DEBIAN_SECURITY_MIRROR:-}" \
        docker build --tag "$1" --network host --force-rm --build-arg BASE="$base" \
        --build-arg ftp_proxy --build-arg http_proxy --build-arg https_proxy --build-arg no_proxy \
        --build-arg HTTP_PROXY --build-arg HTTPS_PROXY --build-arg NO_PROXY - ||
    refuse "cannot build the controller's image, as it says above. Check the network, the proxy" \
        "and TRUFFLEBENCH_DEBIAN_MIRROR."
