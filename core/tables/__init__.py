"""What every reader of tables shares: which column gives what, and scans that are nested in a cell."""
