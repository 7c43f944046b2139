"""Whether a run bears out what its scenario claims."""
