"""What devices send and what follows from it: scans, readings, latest positions and events."""
