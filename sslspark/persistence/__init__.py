"""Models and finished stages on disk, without pickle."""
