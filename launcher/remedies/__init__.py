"""One file for each remedy. `table.py` lists them."""
