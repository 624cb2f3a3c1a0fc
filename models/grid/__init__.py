"""The parts of the `grid` method: a map of what is heard in each cell, stored only where an anchor reaches."""
