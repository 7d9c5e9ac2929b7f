"""Keeping passwords and tokens out of all that is printed or stored."""

from urllib.parse import urlsplit


def without_secrets(name: str) -> str:
    """Leave out a URL's password and its query, which may hold a token. Any other name stays as it is."""
    if not name.lower().startswith(("http://", "https://")):
        return name
    parts = urlsplit(name)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
