"""Plans of images, the one generator that runs them, and the ways to steer it."""
