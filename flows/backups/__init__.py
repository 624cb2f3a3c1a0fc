"""A backup is a folder laid out as an embedded home, whichever stores it came from, with a manifest."""
