"""Makes a traced function anew so that it needs less memory. The script's Python does not run again.

1. The new function has the operations of the old one, and so the Python values that were traced into it.
2. An operation with state, such as an update or a random draw, runs once and on whole tensors.
3. Any other may run again (`recompute`), or on slices where `cuts` knows that this gives the same result.
4. Only `slices` may break rule 3, for batch normalisation, and it then says so.

`program` reads and copies a graph, and `rewriting` puts the parts together.
"""
