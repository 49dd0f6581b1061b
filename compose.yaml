# Each service runs the controller, which starts its arms as sibling containers:
#
#     docker compose run --rm arm-cuda_rerank [--task GLOB]...
#
# See docs/compose.md, and .env.example for the paths. Each service has a profile of its own, so
# that `docker compose up` starts none: arms that ran together would spoil each other's timings.

x-config: &config ${TRUFFLEBENCH_CONFIG:-configs/gpu-navigation.toml}
x-trufflebench: &trufflebench /checkout/compose/entrypoint.py

# For NVML. With every card in sight, an index in the config means what it does on the host.
# An arm's own container gets only the cards that it names.
x-gpus: &gpus
  resources:
    reservations:
      devices:
        - { driver: nvidia, count: all, capabilities: [gpu, compute, utility] }

services:
  arm-oldlexical:
    extends: { file: compose/services.yaml, service: with-old-binary }
    profiles: [arm-oldlexical]
    entrypoint: [python3, *trufflebench, run, *config, --arm, oldlexical]

  arm-newfilefirstlexical:
    extends: { file: compose/services.yaml, service: with-sources }
    profiles: [arm-newfilefirstlexical]
    entrypoint: [python3, *trufflebench, run, *config, --arm, newfilefirstlexical]

  arm-cuda:
    extends: { file: compose/services.yaml, service: with-embedder }
    profiles: [arm-cuda]
    entrypoint: [python3, *trufflebench, run, *config, --arm, cuda]
    deploy: *gpus

  arm-cuda_rerank:
    extends: { file: compose/services.yaml, service: with-both-models }
    profiles: [arm-cuda_rerank]
    entrypoint: [python3, *trufflebench, run, *config, --arm, cuda_rerank]
    deploy: *gpus

  demo:
    extends: { file: compose/services.yaml, service: controller }
    profiles: [demo]
    entrypoint: [python3, *trufflebench, demo]

  # Any other command, as in `docker compose run --rm bench grade results/RUN`.
  bench:
    extends: { file: compose/services.yaml, service: with-everything }
    profiles: [bench]
    entrypoint: [python3, *trufflebench]

  bench-cuda:
    extends: { file: compose/services.yaml, service: with-everything }
    profiles: [bench-cuda]
    entrypoint: [python3, *trufflebench]
    deploy: *gpus
