"""What a model is asked to do: the loss, the distribution to distil, a sample's score."""
