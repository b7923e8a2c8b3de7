"""What the figure files and the page's charts have in common."""

# Okabe and Ito's colour-blind-safe palette, with grey for its yellow. Markers differ too, so hue is never the only cue.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#888888")
COSTS = {"seconds": ("Time (s)", 1), "kept_bytes": ("Kept between tasks (MB)", 1e6)}  # axis label and unit
