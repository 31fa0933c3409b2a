"""What a label means, and how a model's window scores become labels and events."""
