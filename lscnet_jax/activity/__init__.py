"""How much happened when: events counted by file, hour or day, against the time recorded."""
