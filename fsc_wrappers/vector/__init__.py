"""Many copies of an environment, with and without their memory."""
