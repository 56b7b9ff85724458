FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/... && mkdir -p /volume/assize

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/ /usr/bin/
COPY --from=build --chown=65532:65532 /volume/ /var/lib/
# Beyond loopback the engine refuses to start until it is given TLS, or ASSIZE_BEHIND_PROXY=true.
ENV ASSIZE_DATA=/var/lib/assize ASSIZE_LISTEN=:8080
VOLUME /var/lib/assize
EXPOSE 8080
ENTRYPOINT ["engine"]
CMD ["serve"]
