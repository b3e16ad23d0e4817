"""The care of the cache: what it holds, who uses it, and what goes. Nothing here needs torch."""
