"""Plain data that passes between the stages. Stamps are whole nanoseconds and lengths are metres."""
