"""The service against its peers (`compare`) and under faults (`faults`)."""
