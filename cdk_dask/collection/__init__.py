"""A collection of images, and building one from a user's inputs."""
