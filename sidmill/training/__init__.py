"""What every trainer shares: the exported folder, and the loop."""
