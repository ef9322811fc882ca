"""Real and generated benchmark inputs."""
