"""From a table of readings to a checked part of a dataset."""
