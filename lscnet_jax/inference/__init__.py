"""From features to window scores, and from audio to a model's answers."""
