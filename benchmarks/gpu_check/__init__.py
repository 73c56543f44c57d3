"""gssr's readings, findings and cost on a real GPU, against what is known without gssr."""
