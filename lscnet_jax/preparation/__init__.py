"""From a data set's audio to its shards."""
