"""From audio to the network's input: decoding, spectrograms, medians and separation."""
