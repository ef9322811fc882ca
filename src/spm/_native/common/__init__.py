"""Memory, CPU detection and bit operations for all native modules."""
