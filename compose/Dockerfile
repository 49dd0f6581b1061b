# Where the controller runs; build-image.sh builds it. It holds no code or Python package of ours,
# which could go stale here.

ARG BASE=debian:trixie-slim
FROM ${BASE}
LABEL trufflebench.image=controller

COPY ca-bundle.crt /build/

# The Debian mirror and its security mirror arrive as ftp_proxy, as they may hold credentials:
# Docker writes every build argument into the image's history, except for the proxy variables.
# Without the security suite, the base's perl-base may be too new for the perl that git needs.
RUN set -eu; \
    mirror="${ftp_proxy%% *}" security="${ftp_proxy#* }"; \
    unset ftp_proxy; \
    . /etc/os-release; \
    export DEBIAN_FRONTEND=noninteractive; \
    packages="ca-certificates git python3-pip"; \
    set -- -o Acquire::https::CaInfo=/build/ca-bundle.crt; \
    if [ -n "$mirror" ]; then \
        set -- "$@" -o Dir::Etc::SourceList=/build/mirror.list -o Dir::Etc::SourceParts=-; \
        echo "deb $mirror $VERSION_CODENAME main" > /build/mirror.list; \
        if [ -n "$security" ]; then \
            echo "deb $security $VERSION_CODENAME-security main" >> /build/mirror.list; \
        else \
            packages="$packages --allow-downgrades perl-base/$VERSION_CODENAME"; \
        fi; \
    fi; \
    apt-get "$@" update --error-on=any; \
    apt-get "$@" install --yes --no-install-recommends $packages >/dev/null; \
    rm -r /build /var/lib/apt/lists/*; \
    apt-get clean

# The controller hands these settings to its builds, so they must be the host's.
RUN rm -r /etc/apt/apt.conf.d \
    && ln -s /host/etc/apt/apt.conf /host/etc/apt/apt.conf.d /etc/apt/ \
    && ln -s /host/etc/pip.conf /etc/

# No program can raise its privileges. Snap's engine would refuse no-new-privileges, and the
# controller must start there to say so.
RUN find / -xdev -type f -perm /6000 -exec chmod a-s {} +
