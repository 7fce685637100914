# The image that `./dev package` makes, for a machine that has podman or Docker and is not Debian:
#   podman build -t localhost/berth:0.2.0 .
ARG BASE=debian:12
FROM ${BASE} AS build
WORKDIR /berth
COPY . .
RUN ./dev build && scripts/package.sh rootfs /rootfs

FROM scratch
COPY --from=build /rootfs /
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["berth"]
