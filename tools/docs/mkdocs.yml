# tools/docs/build copies the pages to docs_dir, laid out as in the repository.
site_name: Spinwire
docs_dir: ../../build-docs/pages
site_dir: ../../build-docs/site
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, search.highlight]
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # Headings then have the anchors that they have in a Git host's view.
      slugify: !!python/name:pymdownx.slugs.uslugify
nav:
  - README.md
  - Learning:
      - docs/learning/tutorial.md
      - docs/learning/apps.md
      - docs/learning/testing.md
      - docs/learning/from-dpdk.md
  - Tasks:
      - docs/tasks/cards.md
      - docs/tasks/selftest.md
      - docs/tasks/deploying.md
      - docs/tasks/operating.md
      - docs/tasks/changing.md
      - docs/tasks/attaching.md
      - docs/tasks/faults.md
      - docs/tasks/tuning.md
      - docs/tasks/pktgen.md
      - docs/tasks/l3fwd.md
  - Reference:
      - docs/reference/api.md
      - docs/reference/glossary.md
      - docs/reference/command-line.md
      - docs/reference/ports.md
      - AF_XDP: docs/reference/af-xdp.md
      - memif: docs/reference/memif.md
      - docs/reference/files.md
      - docs/reference/flows.md
      - docs/reference/tables.md
      - docs/reference/routes.md
      - docs/reference/rings.md
      - docs/reference/devx.md
      - docs/reference/keys.md
      - docs/reference/simulator.md
      - docs/reference/benchmarks.md
      - CHANGELOG.md
      - SECURITY.md
  - Internals:
      - CONTRIBUTING.md
      - docs/internals/architecture.md
      - docs/internals/drivers.md
      - docs/internals/evidence.md
      - docs/internals/vm.md
