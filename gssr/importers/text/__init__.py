"""What all logs of text have in common. A format adds only a `Dialect`."""
