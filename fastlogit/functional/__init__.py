"""The checked array API."""
