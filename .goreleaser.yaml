# goreleaser release --snapshot --clean builds everything into dist/, and publishes nothing.
version: 2
project_name: assize

builds:
  - &program
    id: engine
    binary: engine
    main: ./cmd/engine
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath]
    ldflags:
      - -s -w
      - -X github.com/assize/assize/internal/cli.releaseVersion=v{{ .Version }}
      - -X github.com/assize/assize/internal/cli.releaseCommit={{ .FullCommit }}
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *program
    id: projector
    binary: projector
    main: ./cmd/projector

snapshot:
  # The time comes first, so that dpkg takes a later snapshot for an upgrade.
  version_template: "{{ incpatch .Version }}-snapshot.{{ .CommitTimestamp }}.g{{ .ShortCommit }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    wrap_in_directory: true
    files: [README.md, CHANGELOG.md, docs/*.md, docs/images, deploy/nats.conf]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The Assize project
    section: web
    description: |-
      Engine for review protocols
      Assize runs review protocols, and can make each decision again from its
      signed record.
    dependencies: [ca-certificates, passwd]
    contents:
      - {src: deploy/debian/assize.service, dst: /lib/systemd/system/assize.service, file_info: {mode: 0644}}
      - {src: deploy/debian/assize.env, dst: /etc/assize/assize.env, type: config, file_info: {mode: 0600}}
      - {src: README.md, dst: /usr/share/doc/assize/README.md}
      - {src: CHANGELOG.md, dst: /usr/share/doc/assize/CHANGELOG.md}
      - {src: docs/*.md, dst: /usr/share/doc/assize/docs/}
      - {src: docs/images, dst: /usr/share/doc/assize/docs/images, type: tree}
    scripts:
      postinstall: deploy/debian/postinst
      preremove: deploy/debian/prerm
      postremove: deploy/debian/postrm

release:
  disable: true

changelog:
  disable: true
