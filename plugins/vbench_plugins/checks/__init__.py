"""Built-in checks, for `vbench doctor`."""
