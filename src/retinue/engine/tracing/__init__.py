"""What the engine reports to OpenTelemetry."""
