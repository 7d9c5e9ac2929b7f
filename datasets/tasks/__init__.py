"""One class per kind of task, with its loss, its metrics and its columns of predictions."""
