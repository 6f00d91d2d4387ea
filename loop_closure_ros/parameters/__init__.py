"""Every parameter, declared once. Descriptors, validation and the reference page derive from these."""
