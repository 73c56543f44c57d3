"""What the script was doing, set against what its GPUs did."""
