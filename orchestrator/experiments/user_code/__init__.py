"""A user's own code: frozen at submit, identified by its syntax tree, and run from memory."""
