"""Keeping secrets out of the stored command, tags and settings, since recordings and reports get passed around."""

import re

MASK = "***"

# The name has to end in the telling word, which spares --tokenizer and --max-tokens.
_NAME = (
    r"[\w.-]{0,64}?(?:token|secret|passw(?:or)?d|passphrase|credentials?"
    r"|(?:api|access|secret|private|auth|license|wandb)[_.-]?key(?:[_-]id)?)"
    r"|(?:[\w.-]{0,64}[_.-])?(?:pass|pwd|auth)|-{1,2}key"
)
_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s"']+)"""
_OPTION = re.compile(rf"(?=-)(?:{_NAME})", re.IGNORECASE)
_KEY = re.compile(_NAME, re.IGNORECASE)
_WHOLE_ASSIGNMENT = re.compile(rf"\+*(?:{_NAME})=", re.IGNORECASE)
#: For what hides inside one argument, such as the script of `bash -c`. Group 1 stays.
_WITHIN = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"""((?<![\w.-])(?:{_NAME})(?:\s*=\s*|["']\s*:\s*|:\s+)){_VALUE}""",
        rf"((?<![\w.-])(?=-)(?:{_NAME})\s+)(?!--){_VALUE}",
        r"(://[^\s/:@]*:)[^\s/]+(?=@)",
        r"(\b(?:bearer|authorization:\s*(?:basic|token))\s+)[\w.~+/=-]+",
        r"()\b(?:hf_[a-z0-9]{30,}|gh[pousr]_[a-z0-9]{30,}|glpat-[\w-]{20,}|sk-[\w-]{32,})",
    )
]


def mask_command(command: list[str]) -> list[str]:
    masked = []
    for previous, word in zip(["", *command], command, strict=False):
        if _OPTION.fullmatch(previous) and not word.startswith("--"):
            word = MASK
        elif assignment := _WHOLE_ASSIGNMENT.match(word):
            word = assignment[0] + MASK
        else:
            word = _mask_within(word)
        masked.append(word)
    return masked


def mask_tags(tags: dict[str, str]) -> dict[str, str]:
    return {key: MASK if _is_secret(key, value) else _mask_within(value) for key, value in tags.items()}


def mask_settings(value: object) -> object:
    """For what JSON can hold."""
    if isinstance(value, dict):
        return {key: MASK if _is_secret(key, item) else mask_settings(item) for key, item in value.items()}
    if isinstance(value, list):
        words = all(isinstance(item, str) for item in value)
        return mask_command(value) if words else [mask_settings(item) for item in value]
    return _mask_within(value) if isinstance(value, str) else value


def _is_secret(key: str, value: object) -> bool:
    return not (value is None or isinstance(value, bool)) and bool(_KEY.fullmatch(re.sub(r"[^\w.-]", "_", key)[-64:]))


def _mask_within(text: str) -> str:
    for pattern in _WITHIN:
        text = pattern.sub(rf"\g<1>{MASK}", text)
    return text
