"""Older scans and readings, as Parquet files beside the database. The store's readers look in both."""
