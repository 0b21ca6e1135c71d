"""The process: its ports, who may call it, and its life from start to stop."""
