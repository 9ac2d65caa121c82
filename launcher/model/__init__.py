"""The plain data that the other folders share."""
