"""What the steps hand to each other, and how it is read and written."""
