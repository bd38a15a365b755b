"""Whether a served model is still right: its inputs and its error, over time."""
