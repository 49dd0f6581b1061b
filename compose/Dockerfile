# Where Compose runs the controller. It holds no code or Python package of ours, which could go
# stale here. After editing this file, put its new hash in the tag in services.yaml.

ARG BASE=debian:bookworm-slim
FROM ${BASE}
LABEL trufflebench.image=controller

# The brackets make the bundle optional. Only an https mirror needs it.
COPY compose/Dockerfile compose/ca-bundle.cr[t] /build/

# The Debian mirror arrives as ftp_proxy, as it may hold credentials: Docker writes every build
# argument into the image's history, except for the proxy variables. A mirror has no security
# suite, so the base's perl-base may be too new for the perl that git needs.
RUN set -eu; \
    mirror="${ftp_proxy:-}"; \
    unset ftp_proxy; \
    export DEBIAN_FRONTEND=noninteractive; \
    packages="ca-certificates git python3-pip"; \
    if [ -n "$mirror" ]; then \
        echo "deb $mirror bookworm main" > /build/mirror.list; \
        set -- -o Dir::Etc::SourceList=/build/mirror.list -o Dir::Etc::SourceParts=-; \
        packages="$packages --allow-downgrades perl-base/bookworm"; \
    fi; \
    if [ -f /build/ca-bundle.crt ]; then \
        set -- "$@" -o Acquire::https::CaInfo=/build/ca-bundle.crt; \
    fi; \
    apt-get "$@" update --error-on=any; \
    apt-get "$@" install --yes --no-install-recommends $packages; \
    rm -r /build /var/lib/apt/lists/*; \
    apt-get clean

# The controller hands these settings to its builds, so they must be the host's.
RUN rm -r /etc/apt/apt.conf.d \
    && ln -s /host/etc/apt/apt.conf /host/etc/apt/apt.conf.d /etc/apt/ \
    && ln -s /host/etc/pip.conf /etc/
