"""GraphGPS."""
