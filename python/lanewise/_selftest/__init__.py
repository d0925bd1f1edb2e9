"""`lanewise selftest`: each type, lane count and operation on a device, against NumPy."""
