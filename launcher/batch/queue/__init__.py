"""Jobs lined up for the night: their entries, the runner that drains them, and a worker for each."""
