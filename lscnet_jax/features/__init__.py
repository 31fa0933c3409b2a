"""From samples to the network's input: spectrograms, separation and windows."""
