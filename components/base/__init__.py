"""What every step stands on: its base class, Beam's set-up and storage."""
