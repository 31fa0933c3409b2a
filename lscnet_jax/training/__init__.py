"""From shards to trained weights: sampling, augmentation, the compiled step and the loop."""
