"""Many runs from one command: sweeps, clusters and tuning."""
