"""The commands of `lanewise`, other than `selftest`."""
