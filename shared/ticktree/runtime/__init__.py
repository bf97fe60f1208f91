"""What both services need in order to serve: settings, access, health, metrics and logs."""
