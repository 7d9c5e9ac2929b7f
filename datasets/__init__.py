"""One adapter per source of data, the generators, and the tasks with their losses and metrics."""
