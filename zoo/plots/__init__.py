"""Pictures of runs and of trained models."""
