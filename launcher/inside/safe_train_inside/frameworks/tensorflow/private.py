"""The private names of TensorFlow that its adapter needs."""

CONFIG = (
    "tensorflow.python.eager.context:Context",
    "tensorflow.python.eager.context:context",
    "tensorflow.python.client.device_lib:list_local_devices",
)
FUNCTIONS = ("tensorflow.python.eager.function:ConcreteFunction._call_flat",)
REWRITING = ("tensorflow.python.framework.function_def_to_graph:function_def_to_graph",)
VARIABLES = ("tensorflow.python.framework.ops:EagerTensor._handle_data",)
EAGER_FAILURES = ("tensorflow.python.framework.ops:raise_from_not_ok_status",)
