"""Dir-GNN."""
