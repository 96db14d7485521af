"""The application: its configuration, its frozen registry, and the classes that users call."""
