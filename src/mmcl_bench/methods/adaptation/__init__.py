"""Methods that adapt a pretrained model cheaply, or keep what it could do."""
