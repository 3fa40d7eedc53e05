# The platforms that Linux can only compile for or emulate.
name: platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: Metal, os: macos-15, backend: metal }
          # Hosted Windows has no GPU, but Direct3D's own software one.
          - { name: Direct3D 12, os: windows-2025, backend: dx12 }
    env:
      WGPU_BACKEND: ${{ matrix.backend }}
      WARPTILE_LOG: warptile=info
    steps:
      - uses: actions/checkout@v4
      - run: cargo run --locked --release -- devices --backend wgpu
      - run: cargo run --locked --release -- verify --quick --backend wgpu
      - if: ${{ !cancelled() }}
        run: cargo test --locked --all-features --no-fail-fast

  compile:
    name: Every shader through each compiler
    runs-on: ubuntu-24.04
    container: rust:1-bookworm
    timeout-minutes: 240
    env:
      WARPTILE_DEV_CACHE: /opt/warptile-dev
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: /opt/warptile-dev/compiled
          key: verdicts-${{ hashFiles('shaders/**', 'src/**', 'Cargo.lock') }}
          restore-keys: verdicts-
      - run: scripts/platforms
