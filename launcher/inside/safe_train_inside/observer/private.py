"""The private names of other libraries that the observer needs."""

THREADS = ("threading:_shutdown",)
WORKERS = ("multiprocessing.process:BaseProcess._bootstrap",)
TENSORFLOW_FILES = ("tensorflow.python.lib.io.file_io:FileIO",)
OLD_COMPILER = ("torch._utils:is_compiling",)  # PyTorch 2.0 to 2.2
