"""Entry points. They import torch only once the command line is known to be valid."""
