"""One reader for each file layout."""
