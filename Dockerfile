FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/... && mkdir /data

FROM scratch
# The certificates are for downloading models, and for NATS over TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
COPY --from=build --chown=65534:65534 /data /data
ENV XDG_CACHE_HOME=/data TMPDIR=/data
USER 65534:65534
WORKDIR /data
ENTRYPOINT ["/usr/local/bin/pulse"]
CMD ["demo"]
