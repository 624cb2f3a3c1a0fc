"""Reports on where devices spent their time: as JSON, as CSV, and as a page that stands alone."""
