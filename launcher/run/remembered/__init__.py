"""What earlier runs of the same job learned about the settings that it needs."""
