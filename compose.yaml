# Each service starts the controller, which starts its arms as sibling containers:
#
#     docker compose run --rm arm-cuda_rerank [--task GLOB]...
#
# See docs/compose.md, and .env.example for the paths. Each service has a profile of its own, so
# that `docker compose up` starts none: arms that ran together would spoil each other's timings.

x-config: &config ${TRUFFLEBENCH_CONFIG:-configs/gpu-navigation.toml}
x-trufflebench: &trufflebench /checkout/compose/enter-host.sh

# Compose builds its images before anything runs, and a build cannot go on when FROM fails. So its
# image is an empty one, in which the host's own shell makes the controller's image and runs it.
x-launcher: &launcher
  image: trufflebench-launcher:9f489d8e04e1de62
  pull_policy: never # anyone could publish that name
  build: compose/launcher
  network_mode: host
  pid: host
  init: false
  stop_grace_period: 1m # to remove the siblings
  volumes: [/:/host, .:/checkout]

# The variables that reach the controller. compose/launch.sh mounts those that name a path.
x-settings: &settings
  CALLER_DIRECTORY: ${PWD:-}
  HOME:
  PATH:
  NO_COLOR:
  XDG_CACHE_HOME:
  DOCKER_CONFIG:
  DOCKER_CONTEXT:
  DOCKER_HOST:
  TRUFFLEBENCH_CACHE:
  TRUFFLEBENCH_CACHE_LIMIT:
  TRUFFLEBENCH_CONTROLLER_BASE:
  TRUFFLEBENCH_DOCKER_SOCKET:
  TRUFFLEBENCH_EXTRA_FOLDER:
  TRUFFLEBENCH_LOCKS:
  TRUFFLEBENCH_PULL:
  TRUFFLEBENCH_TRACEBACK:
  TRUFFLEBENCH_VOCABULARY:
  # Mirrors, certificates and proxies.
  TRUFFLEBENCH_DEBIAN_MIRROR:
  TRUFFLEBENCH_DEBIAN_SECURITY_MIRROR:
  HF_ENDPOINT:
  PIP_INDEX_URL:
  PIP_EXTRA_INDEX_URL:
  PIP_TRUSTED_HOST:
  PIP_PROXY:
  PIP_RETRIES:
  PIP_TIMEOUT:
  UV_DEFAULT_INDEX:
  UV_INDEX_URL:
  CARGO_HTTP_CAINFO:
  PIP_CERT:
  REQUESTS_CA_BUNDLE:
  SSL_CERT_FILE:
  http_proxy:
  https_proxy:
  no_proxy:
  HTTP_PROXY:
  HTTPS_PROXY:
  NO_PROXY:

x-sources: &sources
  TRUFFLEPIG_SRC:
  TRUFFLEPIG_REVISION:
  TRUFFLEPIG_BASE_REVISION:
  LUNATIC_SRC:
  TALES_FROM_SPACE_SRC:
  TGSTATION_SRC:
  CARGO_HOME:
  CARGO_HTTP_PROXY:
  CARGO_HTTP_TIMEOUT:
  CARGO_NET_RETRY:
  CARGO_REGISTRIES_CRATES_IO_PROTOCOL:

x-old-binary: &old-binary
  TRUFFLEPIG_OLD_BINARY:

x-embedder: &embedder
  TRUFFLEBENCH_GPU:
  TRUFFLEBENCH_EMBEDDER:

x-reranker: &reranker
  TRUFFLEBENCH_RERANK_GPU:
  TRUFFLEBENCH_RERANKER:

# The controller gets the cards, for NVML. With all in sight, an index means what it does on the
# host. An arm's own container gets only the cards that it names.
x-gpus: &gpus
  CONTROLLER_GPUS: all
  CUDA_DEVICE_ORDER:
  CUDA_VISIBLE_DEVICES:

services:
  arm-oldlexical:
    <<: *launcher
    profiles: [arm-oldlexical]
    entrypoint: [/bin/sh, *trufflebench, run, *config, --arm, oldlexical]
    environment: { <<: [*settings, *sources, *old-binary] }

  arm-newfilefirstlexical:
    <<: *launcher
    profiles: [arm-newfilefirstlexical]
    entrypoint: [/bin/sh, *trufflebench, run, *config, --arm, newfilefirstlexical]
    environment: { <<: [*settings, *sources] }

  arm-cuda:
    <<: *launcher
    profiles: [arm-cuda]
    entrypoint: [/bin/sh, *trufflebench, run, *config, --arm, cuda]
    environment: { <<: [*settings, *sources, *embedder, *gpus] }

  arm-cuda_rerank:
    <<: *launcher
    profiles: [arm-cuda_rerank]
    entrypoint: [/bin/sh, *trufflebench, run, *config, --arm, cuda_rerank]
    environment: { <<: [*settings, *sources, *embedder, *reranker, *gpus] }

  # Several arms in turn, in one run, so that their times can be compared. See docs/compose.md.
  arms:
    <<: *launcher
    profiles: [arms]
    entrypoint: [/bin/sh, *trufflebench, run, *config]
    environment:
      <<: [*settings, *sources, *old-binary, *embedder, *reranker, *gpus]
      CONTROLLER_GPUS: any

  demo:
    <<: *launcher
    profiles: [demo]
    entrypoint: [/bin/sh, *trufflebench, demo]
    environment: *settings

  # Any other command, as in `docker compose run --rm bench grade results/RUN`.
  bench:
    <<: *launcher
    profiles: [bench]
    entrypoint: [/bin/sh, *trufflebench]
    environment: { <<: [*settings, *sources, *old-binary, *embedder, *reranker] }

  bench-cuda:
    <<: *launcher
    profiles: [bench-cuda]
    entrypoint: [/bin/sh, *trufflebench]
    environment: { <<: [*settings, *sources, *old-binary, *embedder, *reranker, *gpus] }
