from tfxpress.failures import explain

__all__ = ["explain"]
