"""The private names of Keras that its adapter needs."""

# Up to TensorFlow 2.5 this is tf.keras. A job that does not import it has no need of it.
WITHIN_TENSORFLOW = ("tensorflow.python.keras:Model",)
# Keras 3 holds every layer's output until a functional model returns.
FUNCTIONAL = (
    "keras.src.ops.function:Function._run_through_graph",
    "keras.src.ops.function:Function._nodes_by_depth",
    "keras.src.ops.symbolic_arguments:SymbolicArguments.fill_in",
)
# Each of the following is used where it is there, in any Keras, and is done without elsewhere.
LAYERS = ("keras:Model._flatten_layers",)
OLD_BATCHES = ("tensorflow.python.keras.callbacks:CallbackList._call_batch_hook",)
GRAPH_OPTIMIZER = ("tensorflow.python.keras:Model._make_train_function",)
PREDICTIONS = (
    "keras.src.backend.tensorflow.trainer:potentially_ragged_concat",
    "keras.src.backend.tensorflow.trainer:convert_to_np_if_not_ragged",
)
