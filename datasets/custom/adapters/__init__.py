"""One adapter for each kind of data that a user can give."""
