"""Writing tables and folders, for runs and exports alike."""
