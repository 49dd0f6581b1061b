# The one image that Compose builds. It holds only links to the host's programs, so it needs no
# registry. After changing this folder, put its new hash in the tag in compose.yaml.

FROM scratch
LABEL trufflebench.image=launcher
COPY links /
