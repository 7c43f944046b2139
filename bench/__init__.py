"""`make bench`: vbench beside its peers. docs/performance.md has the method."""
