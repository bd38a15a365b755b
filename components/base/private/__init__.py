"""Every use of the libraries' private names. Their versions are pinned, and CI runs both sets."""
