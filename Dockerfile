# The builder needs apt and Rust. The base needs apt, and a glibc no older than the builder's.
ARG BUILDER=docker.io/library/rust:1.95-slim-trixie
ARG BASE=docker.io/library/debian:trixie-slim

FROM ${BUILDER} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends libprotobuf-dev protobuf-compiler
WORKDIR /src
COPY . .
ARG PROFILE=release
RUN cargo install --locked --profile "${PROFILE}" --path . --root /out && ln -s quorate /out/bin/manager

FROM ${BASE}
# ssh is for bastions and the pool, and runs only as a user that has a name.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates openssh-client \
    && rm -rf /var/lib/apt/lists/* && useradd --uid 65532 --home-dir /nonexistent quorate
# As a folder, so that /manager stays a link.
COPY --from=build /out/bin/ /
COPY LICENSE /usr/share/doc/quorate/
USER 65532:65532
ENTRYPOINT ["/quorate"]
CMD ["manager"]
