"""Each device's latest position, and the zone events that follow from it."""
