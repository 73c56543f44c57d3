"""Watching runs as they are recorded: the terminal dashboard, the web pages and Prometheus's metrics."""
