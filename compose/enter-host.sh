#!/bin/sh
# What Compose starts, with the host's files under /host. It finds the engine and the checkout,
# and then runs launch.sh on the host's own system, as the checkout's owner.
set -eu
export PATH="$PATH:/usr/sbin:/usr/bin:/bin:/snap/docker/current/bin"

refuse() {
    printf 'error: %s\n' "$*" >&2
    exit 2
}

on_host() {
    chroot /host "$@"
}

on_host docker --version >/dev/null 2>&1 || refuse "there is no docker command on PATH. Install it."

socket=${TRUFFLEBENCH_DOCKER_SOCKET:-$(
    on_host docker context inspect --format '{{.Endpoints.docker.Host}}' | sed -n 's|^unix://||p'
)}
socket=${socket:-/var/run/docker.sock}
export DOCKER_HOST="unix://$socket"
unset DOCKER_CONTEXT

# Only the engine that started this container knows it, so this also checks the socket.
container=$(sed -n 's|.*/\([0-9a-f]\{64\}\)/hostname /etc/hostname .*|\1|p' /proc/self/mountinfo)
source='{{range .Mounts}}{{if eq .Destination "/checkout"}}{{.Source}}{{end}}{{end}}'
checkout=$(on_host docker container inspect --format "$source" "$container" 2>/dev/null) ||
    refuse "$socket is not the socket of the engine that Compose uses." \
        "Set TRUFFLEBENCH_DOCKER_SOCKET to it; a rootless engine's is in \$XDG_RUNTIME_DIR."

# A rootless engine shows its user's files as root's, and there root is that user.
owner=$(stat -c %u:%g /checkout)
groups=$(on_host stat -L -c %g "$socket")
for group in $(on_host id -G "${owner%:*}" 2>/dev/null); do
    groups=$groups,$group
done

exec chroot --userspec="$owner" --groups="$groups" /host sh "$checkout/compose/launch.sh" "$@"
