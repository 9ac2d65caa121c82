"""Does a traced function's work again in less memory, when it has run out. That is every step of Keras too.

1. Until an allocation fails, the job runs the very functions that it traced, on the very same batches.
2. A failed run is undone from a copy of the variables, and its batch is kept. If either is missing, the run
   says so or the job gets its error.
3. What dead models hold is freed before any remedy is tried.
4. A remedy rewrites the graph, so the script's Python runs no more often than it would have.
5. A batch that is no larger than one that fitted runs as that one did.

`functions` follows the runs, and `run` is one. `batches` and `variables` keep what it needs,
and `step` does it again.
"""
