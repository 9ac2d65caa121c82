"""Lightning's private names. `pytorch_lightning` is the same code under another name."""

TRAININGS = ("lightning.pytorch:Trainer._run",)
RESUMING = (
    "lightning.pytorch.trainer.connectors.checkpoint_connector:_CheckpointConnector._restore_modules_and_callbacks",
)
