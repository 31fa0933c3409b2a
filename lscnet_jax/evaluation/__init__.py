"""From stored predictions to results."""
