"""The map: its file, migration, culling and exports."""
