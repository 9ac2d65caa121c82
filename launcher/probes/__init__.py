"""Scripts that `demo` and `doctor` run in a child. The launcher never imports them."""
