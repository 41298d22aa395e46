"""What all adapters build on."""
