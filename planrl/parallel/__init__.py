"""Merge rules, protocols and transports. Knows agents only through their contract."""
