"""All that lies between the bundle's configs and the rest of the package."""
