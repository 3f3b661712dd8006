# From the repository's root: docker build -f deploy/Dockerfile -t kringle .
ARG BUILDER=docker.io/library/golang:1.26
ARG BASE=docker.io/library/busybox:1.37

# It compiles on the builder's own processor, for any target.
FROM --platform=$BUILDPLATFORM $BUILDER AS build
ARG TARGETARCH
ARG VERSION
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH GOARM=6 go build -trimpath -ldflags "-s -w -X github.com/kringle/kringle/internal/release.version=$VERSION" -o /peer ./cmd/peer \
    && mkdir /empty

FROM $BASE
# The web cache checks its origins against these.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /peer /usr/local/bin/peer
# A new volume takes its owner from here.
COPY --from=build --chown=65532:65532 /empty /data
USER 65532:65532
ENV PEER_DATA=/data PEER_LISTEN=0.0.0.0:7420 PEER_API=0.0.0.0:7421
VOLUME /data
EXPOSE 7420 7421
HEALTHCHECK --interval=5s --start-period=1m CMD ["peer", "status"]
ENTRYPOINT ["peer"]
CMD ["up"]
