"""What vbench can build on a device, to hold test disks."""
