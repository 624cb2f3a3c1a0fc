"""Child processes, and how MLflow and Prefect are pointed at their stores."""
