"""From a scenario, a site and facts to the trials of a run. Nothing here changes a machine."""
