"""A comparison as terminal text, JSON and PDF."""
