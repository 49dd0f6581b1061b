# What the services of compose.yaml extend: the controller, then the paths that each arm adds.
#
# The engine looks up a sibling's mounts on the host, so a folder keeps its own path in here.
# The defaults all lie under HOME. A variable that is unset mounts /dev/null, out of the way.

# Without `propagation`, Compose would create a source that is missing.
x-writable: &writable { type: bind, bind: { propagation: rprivate } }
x-read-only: &read-only { <<: *writable, read_only: true }
# For a path that may be in the list already. Compose 1.29 merges two entries only if they differ.
x-writable-again: &writable-again { <<: *writable, read_only: false }

services:
  controller:
    # The tag is the Dockerfile's hash, since Compose runs an image that it has, however old.
    image: trufflebench-controller:7c675a14174b1edc
    pull_policy: never # anyone could publish that name
    build:
      context: ..
      dockerfile: compose/Dockerfile
      network: host
      args:
        - BASE=${TRUFFLEBENCH_CONTROLLER_BASE:-debian:bookworm-slim}
        - ftp_proxy=${TRUFFLEBENCH_DEBIAN_MIRROR:-}
        - http_proxy
        - https_proxy
        - no_proxy
        - HTTP_PROXY
        - HTTPS_PROXY
        - NO_PROXY
    network_mode: host # a mirror, proxy or model server may listen on the host's loopback
    pid: host # the sampler and NVML know the subject by the host's PIDs
    cap_add: [SYS_PTRACE] # a root controller samples a subject that is not root
    security_opt: [no-new-privileges]
    read_only: true # an --out that is not mounted is refused, and not lost with the container
    tmpfs: [/run/certificates]
    stop_grace_period: 1m # to remove the siblings
    working_dir: /checkout
    environment:
      - DOCKER_HOST=unix:///run/docker.sock
      - PYTHONNOUSERSITE=1 # HOME may hold packages of the host's Python
      - HOME
      - PWD
      - NO_COLOR
      - TRUFFLEBENCH_CACHE
      - TRUFFLEBENCH_LOCKS
      - TRUFFLEBENCH_PULL
      - TRUFFLEBENCH_VOCABULARY
      # Mirrors and proxies.
      - TRUFFLEBENCH_DEBIAN_MIRROR
      - HF_ENDPOINT
      - PIP_INDEX_URL
      - PIP_EXTRA_INDEX_URL
      - PIP_TRUSTED_HOST
      - PIP_PROXY
      - PIP_RETRIES
      - PIP_TIMEOUT
      - UV_DEFAULT_INDEX
      - UV_INDEX_URL
      - http_proxy
      - https_proxy
      - no_proxy
      - HTTP_PROXY
      - HTTPS_PROXY
      - NO_PROXY
    volumes:
      - { <<: *writable, source: .., target: /checkout }
      - <<: *writable
        source: ${TRUFFLEBENCH_DOCKER_SOCKET:-/var/run/docker.sock}
        target: /run/docker.sock
      - <<: *writable
        source: ${HOME:-/dev/null}
        target: ${HOME:-/unset/HOME}
      - <<: *writable-again
        source: ${PWD:-/dev/null}
        target: ${PWD:-/unset/PWD}
      - <<: *writable
        source: ${TRUFFLEBENCH_CACHE:-/dev/null}
        target: ${TRUFFLEBENCH_CACHE:-/unset/TRUFFLEBENCH_CACHE}
      - <<: *writable
        source: ${TRUFFLEBENCH_EXTRA_FOLDER:-/dev/null}
        target: ${TRUFFLEBENCH_EXTRA_FOLDER:-/unset/TRUFFLEBENCH_EXTRA_FOLDER}
      - <<: *read-only
        source: ${TRUFFLEBENCH_VOCABULARY:-/dev/null}
        target: ${TRUFFLEBENCH_VOCABULARY:-/unset/TRUFFLEBENCH_VOCABULARY}
      # The cards' locks lie in one of these three, where runs outside Compose take them too.
      - { <<: *writable, source: /run/lock, target: /run/lock }
      - { <<: *writable, source: /tmp, target: /tmp }
      - <<: *writable-again
        source: ${TRUFFLEBENCH_LOCKS:-/dev/null}
        target: ${TRUFFLEBENCH_LOCKS:-/unset/TRUFFLEBENCH_LOCKS}
      # The host's user names, settings for apt and pip, and certificates.
      - { <<: *read-only, source: /etc/passwd, target: /etc/passwd }
      - { <<: *read-only, source: /etc, target: /host/etc }
      - <<: *read-only
        source: ${PIP_CERT:-/dev/null}
        target: /host/certificates/PIP_CERT
      - <<: *read-only
        source: ${REQUESTS_CA_BUNDLE:-/dev/null}
        target: /host/certificates/REQUESTS_CA_BUNDLE
      - <<: *read-only
        source: ${SSL_CERT_FILE:-/dev/null}
        target: /host/certificates/SSL_CERT_FILE
      - <<: *read-only
        source: ${CARGO_HTTP_CAINFO:-/dev/null}
        target: /host/certificates/CARGO_HTTP_CAINFO

  with-sources:
    extends: { service: controller }
    environment:
      - TRUFFLEPIG_SRC
      - TRUFFLEPIG_REVISION
      - TRUFFLEPIG_BASE_REVISION
      - LUNATIC_SRC
      - TALES_FROM_SPACE_SRC
      - TGSTATION_SRC
      - CARGO_HOME
      - CARGO_HTTP_PROXY
      - CARGO_HTTP_TIMEOUT
      - CARGO_NET_RETRY
      - CARGO_REGISTRIES_CRATES_IO_PROTOCOL
    volumes:
      - <<: *read-only
        source: ${TRUFFLEPIG_SRC:-/dev/null}
        target: ${TRUFFLEPIG_SRC:-/unset/TRUFFLEPIG_SRC}
      - <<: *read-only
        source: ${LUNATIC_SRC:-/dev/null}
        target: ${LUNATIC_SRC:-/unset/LUNATIC_SRC}
      - <<: *read-only
        source: ${TALES_FROM_SPACE_SRC:-/dev/null}
        target: ${TALES_FROM_SPACE_SRC:-/unset/TALES_FROM_SPACE_SRC}
      - <<: *read-only
        source: ${TGSTATION_SRC:-/dev/null}
        target: ${TGSTATION_SRC:-/unset/TGSTATION_SRC}
      - <<: *read-only
        source: ${CARGO_HOME:-/dev/null}
        target: ${CARGO_HOME:-/unset/CARGO_HOME}

  with-old-binary:
    extends: { service: with-sources }
    environment: [TRUFFLEPIG_OLD_BINARY]
    volumes:
      - &old-binary
        <<: *read-only
        source: ${TRUFFLEPIG_OLD_BINARY:-/dev/null}
        target: ${TRUFFLEPIG_OLD_BINARY:-/unset/TRUFFLEPIG_OLD_BINARY}

  with-embedder:
    extends: { service: with-sources }
    environment: [TRUFFLEBENCH_GPU, TRUFFLEBENCH_EMBEDDER]
    volumes:
      - <<: *read-only
        source: ${TRUFFLEBENCH_EMBEDDER:-/dev/null}
        target: ${TRUFFLEBENCH_EMBEDDER:-/unset/TRUFFLEBENCH_EMBEDDER}

  with-both-models:
    extends: { service: with-embedder }
    environment: [TRUFFLEBENCH_RERANK_GPU, TRUFFLEBENCH_RERANKER]
    volumes:
      - <<: *read-only
        source: ${TRUFFLEBENCH_RERANKER:-/dev/null}
        target: ${TRUFFLEBENCH_RERANKER:-/unset/TRUFFLEBENCH_RERANKER}

  with-everything:
    extends: { service: with-both-models }
    environment: [TRUFFLEPIG_OLD_BINARY]
    volumes: [*old-binary]
