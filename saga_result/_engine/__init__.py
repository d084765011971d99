"""What the durable engines share: defaults, the wire format, and rounds."""
