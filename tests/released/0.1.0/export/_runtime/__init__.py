"""What runs an exported kernel. It is the same in every export; manifest.json holds the rest."""
