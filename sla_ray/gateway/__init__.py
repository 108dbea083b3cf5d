"""The metering proxy between agents and model providers."""
