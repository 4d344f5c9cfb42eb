FROM docker.io/library/rust:1.100-slim-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
# Without the default features, the binary has no sandbox and cannot download or start programs.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --profile dist --locked --package plimsoll --no-default-features \
    && cp target/dist/plimsoll /plimsoll

# Contains the C library of the build stage's Debian release, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title="Plimsoll" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/plimsoll/LICENSE
COPY --from=build /plimsoll /usr/local/bin/plimsoll
USER 65532:65532
EXPOSE 9443 8443 8080
ENTRYPOINT ["/usr/local/bin/plimsoll"]
CMD ["run"]
