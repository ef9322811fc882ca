"""Native code. It sees flat integer and float arrays, never names."""
