"""Tables, figures and pages, made from stored predictions. Nothing here runs a model."""
