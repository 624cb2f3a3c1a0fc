"""What follows from positions: devices as people know them, events, stays and reports."""
