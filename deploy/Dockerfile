# From the repository's root: docker build -f deploy/Dockerfile -t backfill .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w" -o /backfill ./cmd/backfill

# The binary is static and carries its own time zones.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /backfill /backfill
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["/backfill"]
