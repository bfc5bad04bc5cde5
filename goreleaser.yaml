version: 2
project_name: rlock

before:
  hooks:
    - rm -rf .tools/man
    - go run ./internal/gendocs -man .tools/man

builds:
  - env: [CGO_ENABLED=0]
    goos: [linux, darwin, freebsd]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    # With the v, as `go install` reports it.
    ldflags: ["-s -w -X github.com/rlock-dev/rlock/cmd.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - files:
      - "*.md"
      - docs/*
      - completions/*
      - { src: .tools/man/*, dst: man, strip_parent: true }

checksum:
  name_template: checksums.txt

nfpms:
  - formats: [deb, rpm, apk]
    maintainer: Rlock maintainers <maintainers@users.noreply.rlock.example>
    description: |-
      Hold a lock in Redis while a command runs
      rlock is flock for many machines.
    section: utils
    contents:
      - { src: .tools/man/*, dst: /usr/share/man/man1 }
      - { src: completions/rlock.bash, dst: /usr/share/bash-completion/completions/rlock }
      - { src: completions/rlock.fish, dst: /usr/share/fish/vendor_completions.d/rlock.fish }
      - { src: completions/_rlock, dst: /usr/share/zsh/vendor-completions/_rlock, packager: deb }
      - { src: completions/_rlock, dst: /usr/share/zsh/site-functions/_rlock, packager: rpm }
      - { src: completions/_rlock, dst: /usr/share/zsh/site-functions/_rlock, packager: apk }
