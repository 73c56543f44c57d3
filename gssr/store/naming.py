"""Parts of the names of run files. The recorder needs them before the job starts, so this imports next to nothing."""

import os


def safe_name(text: str) -> str:
    """Users' text as part of a file name."""
    words = "".join(letter if letter.isalnum() or letter in "_.+-" else " " for letter in text).split()
    return "_".join(words).strip("._-").encode()[:60].decode(errors="ignore")


def job_folder(job: str) -> str:
    return safe_name(job) or "local"


def new_token() -> str:
    """No other launch takes it, even one with the same host name, process id and clock."""
    return os.urandom(6).hex()
