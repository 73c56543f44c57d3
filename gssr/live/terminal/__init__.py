"""`gssr dashboard`. The screen is laid out as plain lines, so that only `app` needs Textual."""
