"""The benchmark suite. Every module here that defines `run(settings)` is one benchmark."""
