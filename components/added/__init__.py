"""The TFX components that a task's module adds to the DAG, with `add_components`."""
