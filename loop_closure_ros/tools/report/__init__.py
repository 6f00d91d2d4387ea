"""The page that shows a run or a map: one HTML file that needs no network."""
