"""Methods that steer a frozen transformer with learned tokens."""
