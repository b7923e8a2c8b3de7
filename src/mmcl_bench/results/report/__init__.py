"""Reports: `runs` finds records, `protocols` groups them, `tables` words them, and one module writes each format."""
