"""What turns a frame into features: a frozen network, or texture analysis."""
