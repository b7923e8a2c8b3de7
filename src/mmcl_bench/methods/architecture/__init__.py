"""Methods that give tasks their own parts of a network."""
