"""An encoder for each modality, fusion and heads."""
