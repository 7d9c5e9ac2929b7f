"""Users' own data: CSV tables, SMILES and DGL graphs."""
