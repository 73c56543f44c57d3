"""The functions behind the names in `gssr`."""
