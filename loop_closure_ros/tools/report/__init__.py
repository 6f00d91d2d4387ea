"""The page that shows a run: one HTML file that needs no network."""
