"""The `loop-closure` command: one module for each subcommand."""
