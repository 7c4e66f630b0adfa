"""The release. A driver and its workers must have the same."""

VERSION = "1.0.0"
