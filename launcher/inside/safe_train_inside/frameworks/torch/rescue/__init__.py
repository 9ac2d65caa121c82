"""No allocation fails, and the job computes what it would on a larger card.

1. Until the card finally refuses an allocation, nothing is moved. (spill.c)
2. What it refuses is served from the host's memory, unless the job has a handler that is written for the
   error, cuDNN can do without it, or a limit is reached. The tensor still says `cuda`. (spill.py)
3. Once a job is short of memory, the card keeps headroom for the libraries outside PyTorch. (spill.py)
4. All else happens between two updates, and only serves speed. (training.py)
5. Optimiser state and weights move with their storage, so that every view of them moves too. Nothing moves
   while another thread or library may hold its address. (placement.py)
6. An activation leaves the card only if nothing but autograd holds it, so that nothing can write to it
   while it is away. (activations.py)
7. An activation is computed again only by operators that draw no random numbers, from inputs that were copied
   before any write. All of its bytes are checked, before the weights are updated. (tape.py)
8. A lack of memory in work that only serves speed never reaches the job. (spill.py)
9. None of the job's Python runs twice, and no generator is touched.

The other modules import PyTorch, so they are loaded only once the job has.
"""
