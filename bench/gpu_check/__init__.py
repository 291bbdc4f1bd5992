"""`make gpu-check`. It needs Python's standard library alone."""
