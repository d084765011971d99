"""Plain values: sagas, steps, graphs, retries, events and keys. Nothing here runs anything."""
