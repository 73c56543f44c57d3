"""Summaries as terminal text, JSON and PDF. Nothing here computes a result."""
