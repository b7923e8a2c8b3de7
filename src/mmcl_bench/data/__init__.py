"""Files to columns of samples, decoded once into a cache; batches; augmentation."""
