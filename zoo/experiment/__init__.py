"""The one place where dataset, model and trainer meet."""
