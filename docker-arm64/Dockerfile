# The bundles as an image for linux/arm64 and linux/amd64. Nothing is pulled and nothing is RUN.
# `python -m tools image` builds it with buildah; docs/container.md has the command for Docker.

FROM scratch AS files
ARG TARGETARCH
ARG VERSION
ADD dist/duckboard-${VERSION}-${TARGETARCH}.tar.gz /
# With no shell, this is the way to make an empty folder.
WORKDIR /empty

FROM scratch
ARG TARGETARCH
ARG VERSION
ARG REVISION=unknown
COPY --from=files /duckboard-${VERSION}-${TARGETARCH} /opt/duckboard

# The bundle's launchers need a shell. With its loader where the kernel looks for one on each
# architecture, its Python runs directly, and so does a `duckboard` that is a Python script.
COPY --from=files /duckboard-${VERSION}-${TARGETARCH}/lib/ld.so /lib/ld-linux-aarch64.so.1
COPY --from=files /duckboard-${VERSION}-${TARGETARCH}/lib/ld.so /lib64/ld-linux-x86-64.so.2
COPY --chmod=755 docker-arm64/duckboard /bin/duckboard

COPY --chmod=644 docker-arm64/passwd /etc/passwd
COPY --from=files --chown=10001:10001 /empty /run/duckboard
COPY --from=files --chown=10001:10001 /empty /tmp
COPY --from=files --chown=10001:10001 /empty /var/lib/robot

LABEL org.opencontainers.image.title="duckboard" \
      org.opencontainers.image.description="Runs ONNX walking policies on a Microduck, and says why when it cannot" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"

# A socket is shared through its folder, so it gets one of its own.
ENV PATH=/bin \
    LD_LIBRARY_PATH=/opt/duckboard/lib \
    DUCKBOARD_SOCKET=/run/duckboard/robotd.sock
VOLUME ["/run/duckboard", "/var/lib/robot"]
USER 10001:10001

HEALTHCHECK --interval=30s --timeout=20s --start-period=60s CMD ["duckboard", "status"]
ENTRYPOINT ["duckboard"]
CMD ["--help"]
