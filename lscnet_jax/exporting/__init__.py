"""A trained model as one program from waveform to probabilities, for use without this package."""
