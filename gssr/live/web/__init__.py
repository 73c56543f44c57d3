"""`gssr serve`: pages and Prometheus's metrics."""
