# Builds the sdist, and Linux wheels that carry libnghttp2. It publishes nothing: they are the run's artifacts.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v5
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: sdist
      - uses: mamba-org/setup-micromamba@v2
      - run: |
          mkdir source
          tar --extract --file ./quotad-*.tar.gz --directory source --strip-components 1
          source/scripts/carry_nghttp2.sh source
      - run: pipx run cibuildwheel==4.4.0 source
        env:
          CIBW_BUILD: cp31[1-4]-manylinux_*
          CIBW_TEST_COMMAND: quotad demo --exit | grep "native listener"
      - uses: actions/upload-artifact@v5
        with:
          name: wheels-${{ matrix.runner }}
          path: wheelhouse/*.whl
          if-no-files-found: error
