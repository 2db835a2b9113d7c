"""Finding, pairing, checking, splitting and measuring the scans."""
