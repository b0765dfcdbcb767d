"""File systems as the driver sees them."""
