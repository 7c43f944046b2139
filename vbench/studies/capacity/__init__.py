"""The search for the greatest load that keeps to the limits: `vbench capacity`."""
