"""The nearest negative of each region: FAISS, and the pruned exact search."""
