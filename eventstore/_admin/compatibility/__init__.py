"""The manifest of an application, and what a change between two manifests does to jobs."""
