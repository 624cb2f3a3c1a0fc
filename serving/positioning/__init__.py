"""From a request's scans or readings to positions."""
