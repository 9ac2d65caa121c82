"""Frees what the models of finished trainings still hold. No ladder names it, since it changes nothing."""

from launcher.remedies.in_job import InJob


class FreeModels(InJob):
    name = "free_models"
    words = "freeing the memory of earlier models"
