"""The map: its file, migration and culling."""
