#!/bin/sh
# Runs `trufflebench "$@"` in the controller's container, with the variables that Compose gave.
set -eu
checkout=${0%/compose/launch.sh}
cache=${TRUFFLEBENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/trufflebench}
cd "$checkout"

# The engine looks up an arm's mounts on the host, so each keeps its own path in the controller.
WRITABLE="TRUFFLEBENCH_CACHE TRUFFLEBENCH_EXTRA_FOLDER TRUFFLEBENCH_LOCKS"
READ_ONLY="HOME TRUFFLEBENCH_VOCABULARY TRUFFLEBENCH_EMBEDDER TRUFFLEBENCH_RERANKER CARGO_HOME
    TRUFFLEPIG_SRC TRUFFLEPIG_OLD_BINARY LUNATIC_SRC TALES_FROM_SPACE_SRC TGSTATION_SRC"
BUNDLES="PIP_CERT REQUESTS_CA_BUNDLE SSL_CERT_FILE CARGO_HTTP_CAINFO"

refuse() {
    printf 'error: %s\n' "$*" >&2
    exit 2
}

quoted() {
    printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"
}

# The shell has no lists, so the options of `docker run` are kept as quoted words.
options=
add() {
    for word; do options="$options $(quoted "$word")"; done
}

# mount SOURCE TARGET [readonly]. The engine refuses / and a target that is named twice.
targets="</>"
mount() {
    target=$(realpath --no-symlinks --canonicalize-missing "$2")
    case $targets in *"<$target>"*) return ;; esac
    targets="$targets<$target>"
    fields=$(printf 'source=%s\ntarget=%s\n' "$1" "$target" | sed 's/"/""/g; s/.*/"&"/')
    add --mount "type=bind,$(printf %s "$fields" | tr '\n' ,)${3:+,$3}"
}

check_paths() {
    for variable in $WRITABLE $READ_ONLY $BUNDLES; do
        path=$(printenv "$variable") || continue
        case $path in
        "") ;;
        /*) [ -e "$path" ] || refuse "$variable is $path, which does not exist or cannot be" \
            "reached by the checkout's owner (uid $(id -u)). Correct it, in .env or your shell." ;;
        *) refuse "$variable is $path. Give an absolute path; in .env, your home is \${HOME}." ;;
        esac
    done
    mkdir -p "$cache/controller" 2>/dev/null && [ -w "$cache/controller" ] ||
        refuse "the checkout's owner (uid $(id -u)) cannot write the cache, $cache. Run Compose" \
            "as that user (with sudo, add --preserve-env=HOME), or set TRUFFLEBENCH_CACHE to a" \
            "folder of theirs."
}

# One file in the cache stands in for the system's bundle and for those that variables name.
trust_host_certificates() {
    joined=$(mktemp "$cache/controller/.bundle-XXXXXX")
    {
        printenv $BUNDLES || true
        echo /etc/ssl/certs/ca-certificates.crt                # Debian, Ubuntu and Arch
        echo /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem # Fedora and RHEL
        echo /etc/ssl/ca-bundle.pem                            # SUSE
    } | sort -u | while read -r file; do
        if [ -f "$file" ]; then cat "$file" && echo; fi
    done >"$joined"
    bundle=$cache/controller/$(sha256sum <"$joined" | cut -c -16).crt
    chmod 644 "$joined"
    mv "$joined" "$bundle"
    for variable in $BUNDLES GIT_SSL_CAINFO; do
        if [ -s "$bundle" ]; then export "$variable=$bundle"; else unset "$variable"; fi
    done
}

# The tag is a hash, so an image that an earlier checkout built is never run.
find_or_build_image() {
    recipe=$(cat compose/Dockerfile && echo "${TRUFFLEBENCH_CONTROLLER_BASE:-}")
    image=trufflebench-controller:$(printf %s "$recipe" | sha256sum | cut -c -16)
    docker image inspect "$image" >/dev/null 2>&1 && return
    # In the background, since a shell holds its traps back while it waits for any other command.
    trap 'trap "" HUP INT TERM; kill 0; wait; exit 130' HUP INT TERM
    sh compose/build-image.sh "$image" "$bundle" >&2 &
    wait $!
    trap - HUP INT TERM
}

# With CONTROLLER_GPUS=any, lexical arms need no card, and the controller refuses a CUDA arm itself.
add_gpus() {
    if said=$(docker run --rm --pull never --network none --gpus all "$image" true 2>&1); then
        add --gpus all
    elif [ "$CONTROLLER_GPUS" = any ]; then
        CONTROLLER_GPUS=
    else
        refuse "the engine cannot give a container a GPU. This service needs an NVIDIA card, its" \
            "driver and the NVIDIA Container Toolkit: see docs/gpu.md. The engine says:" \
            "$(echo "$said" | sed "/^$/d; /docker run --help/d")"
    fi
}

add_mounts() {
    mount "$checkout" /checkout
    mount "$checkout" "$checkout"
    mount "$cache" "$cache"
    mount "${DOCKER_HOST#unix://}" /run/docker.sock
    # The cards' locks lie in one of these, where runs outside Compose take them too.
    mount /tmp /tmp
    if [ -d /run/lock ]; then mount /run/lock /run/lock; fi
    # The host's user names, and its settings for apt and pip.
    mount /etc/passwd /etc/passwd readonly
    mount /etc /host/etc readonly
    for variable in $WRITABLE; do
        if path=$(printenv "$variable" | grep .); then mount "$path" "$path"; fi
    done
    for variable in $READ_ONLY; do
        if path=$(printenv "$variable" | grep .); then mount "$path" "$path" readonly; fi
    done
    # Only to be read, since relative paths start at the checkout.
    if [ -d "${CALLER_DIRECTORY:-}" ]; then mount "$CALLER_DIRECTORY" "$CALLER_DIRECTORY" readonly; fi
}

# What the user types in place of `trufflebench`, for the commands that the controller advises.
add_own_command() {
    if docker compose version >/dev/null 2>&1; then own="docker compose"; else own=docker-compose; fi
    [ "${CALLER_DIRECTORY:-}" = "$checkout" ] || own="$own -f $(quoted "$checkout/compose.yaml")"
    add --env "TRUFFLEBENCH_COMMAND=$own run --rm bench${CONTROLLER_GPUS:+-cuda}"
}

add_variables() {
    for variable in $(env | sed -n 's/^\([A-Za-z_][A-Za-z0-9_]*\)=.*/\1/p'); do
        case $variable in
        PATH | HOSTNAME | DOCKER_HOST) ;;
        *) add --env "$variable" ;; # by name, so that no secret is on a command line
        esac
    done
    add --env DOCKER_HOST=unix:///run/docker.sock
    add --env PYTHONNOUSERSITE=1 # HOME may hold packages of the host's Python
    add --env "LAUNCHER_PID=$$" --env "CONTROLLER_CACHE=$cache/controller"
}

check_paths
trust_host_certificates
find_or_build_image
if [ "${CONTROLLER_GPUS:-}" ]; then add_gpus; fi
add_mounts
add_own_command
add_variables

add --rm --interactive --log-driver none --workdir "$checkout" --user "$(id -u):$(id -g)"
for group in $(id -G); do add --group-add "$group"; done
if [ -t 0 ] && [ -t 1 ]; then add --tty; fi
add --network host       # a mirror, proxy or model server may listen on the host's loopback
add --pid host           # the sampler and NVML know the subject by the host's PIDs
add --cap-add SYS_PTRACE # a root controller samples a subject that is not root
add --read-only          # an --out that is not mounted is refused, and not lost with the container
add --pull never         # anyone could publish the image's name

eval "exec docker run $options $image python3 /checkout/compose/entrypoint.py \"\$@\""
