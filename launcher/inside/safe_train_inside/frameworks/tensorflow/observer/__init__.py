"""Reports on training that Keras's `fit` does not drive: hand-written loops, and sessions."""
