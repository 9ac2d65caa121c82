"""Windows: job objects, console events and named semaphores."""
