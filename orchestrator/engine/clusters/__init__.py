"""Where a run gets its workers: one kind of cluster a module."""
