FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/... && mkdir -p /volume/var/lib/assize /volume/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/bin/
COPY --from=build --chown=65532:65532 /volume/ /
USER 65532:65532
# Beyond loopback the engine refuses to start until it is given TLS, or ASSIZE_BEHIND_PROXY=true.
ENV PATH=/usr/bin ASSIZE_DATA=/var/lib/assize ASSIZE_LISTEN=:8080
VOLUME /var/lib/assize
EXPOSE 8080
ENTRYPOINT ["engine"]
CMD ["serve"]
