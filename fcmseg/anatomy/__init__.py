"""What is known about brains."""
