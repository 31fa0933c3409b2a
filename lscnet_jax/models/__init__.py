"""LSCNet, its control SCNet, and the blocks that they share."""
