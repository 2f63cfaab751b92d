"""What the sources that are reached over the network share: keys, retries, and the meaning of replies."""
