"""The top layer: what each command does, where it needs more than one stage."""
