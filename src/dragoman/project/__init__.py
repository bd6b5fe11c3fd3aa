"""What knows about DVC and the project's directories. None of it can change a result, so it is in no fingerprint."""
