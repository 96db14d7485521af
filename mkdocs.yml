site_name: eventstore
site_description: Domain events for Python applications, on Dramatiq and Redis.
# Pages link to files, so the built manual can be read from disk.
use_directory_urls: false

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # Where a name is defined is private, so show neither its source nor its private bases.
            show_source: false
            show_bases: false
            inherited_members: true
            filters: ["!^_", "^__init__$"]
            merge_init_into_class: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            separate_signature: true
            members_order: source

nav:
  - Home: index.md
  - Start:
      - start/coming-from.md
      - start/install.md
      - start/tutorial.md
  - Guides:
      - guides/events.md
      - guides/outbox.md
      - guides/routing.md
      - guides/subscriptions.md
      - guides/testing.md
      - guides/workers.md
  - Integrations:
      - integrations/catalog.md
      - integrations/django.md
      - integrations/dramatiq.md
      - integrations/fastapi.md
      - integrations/http.md
      - integrations/replicas.md
      - integrations/sqlalchemy.md
  - Operate:
      - operate/dashboard.md
      - operate/deploys.md
      - operate/event-log.md
      - operate/logs.md
      - operate/maintenance.md
      - operate/metrics.md
      - operate/redis.md
      - operate/running.md
      - operate/tracing.md
  - Reference:
      - reference/api/errors.md
      - reference/api/events.md
      - reference/api/integrations.md
      - reference/api/store.md
      - reference/api/testing.md
      - reference/api/workers.md
      - reference/cli.md
      - reference/configuration.md
      - reference/guarantees.md
      - reference/performance.md
      - reference/states.md
  - Internals:
      - internals/architecture.md
      - internals/storage.md
      - internals/walkthrough.md
