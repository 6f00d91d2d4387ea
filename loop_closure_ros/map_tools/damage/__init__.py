"""Finding the damage in a map, and saving the rest."""
