# Static archives, with: goreleaser release --snapshot --clean
version: 2
project_name: pulsed

before:
  hooks:
    - tools/packaging/completions

builds:
  - &static
    id: pulse
    main: ./cmd/pulse
    binary: pulse
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s, -w]
    targets: [linux_amd64_v1, linux_arm64, linux_arm_7, darwin_arm64, windows_amd64_v1]
  - <<: *static
    id: pulse-bench
    main: ./cmd/pulse-bench
    binary: pulse-bench

archives:
  - format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      # The manual, and all that it links to or has its reader run.
      - docs/*
      - examples/*/*
      - bench/natspeer/service.py
      - tools/surface/api.txt
      - tools/train_vibration.py
      - src: .completions/*
        dst: completions
        strip_parent: true
      - src: tools/packaging/pulse@.service
        strip_parent: true

changelog:
  disable: true
