# The tests and benchmarks on Apple silicon. The runners' virtual GPU compiles and runs Metal.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: macos-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash # unlike the default shell, this fails a step when a pipe's first command fails

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-14, macos-15, macos-26]
        torch: [torch==2.13.0, torch]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Build
        id: build
        run: make -j3 built TORCH='${{ matrix.torch }}'

      - name: Test the Metal driver under Apple's validation layer
        env:
          MTL_DEBUG_LAYER: "1"
        run: make test-metal-driver

      - name: Test every engine
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: make --keep-going test

      - name: Compare each engine with stock PyTorch
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: .venv/bin/ingot bench | tee benchmarks.txt "$GITHUB_STEP_SUMMARY"

      - name: Benchmark
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: |
          { sw_vers; sysctl machdep.cpu.brand_string hw.ncpu hw.memsize; } | tee -a benchmarks.txt
          make --silent --keep-going bench | tee -a benchmarks.txt

      - name: Upload the benchmark table
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        uses: actions/upload-artifact@v4
        with:
          name: benchmarks-${{ matrix.os }}-${{ strategy.job-index }}
          path: benchmarks.txt
