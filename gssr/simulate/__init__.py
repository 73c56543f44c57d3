"""Models of GPU jobs. Whatever comes from here is labelled as simulated."""
