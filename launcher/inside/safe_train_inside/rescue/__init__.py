"""What the rescues of all frameworks share. Nothing here imports a framework."""
