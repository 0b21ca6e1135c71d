"""Running for months: retention, erasure, backup, the archive, forwarding and alerts."""
