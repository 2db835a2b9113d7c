"""Files to and from scans, masks and tables; geometry."""
