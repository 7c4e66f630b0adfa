"""The release. A driver and its workers must have the same."""

VERSION = "2.0.0"
