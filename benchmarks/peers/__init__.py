"""Drivers for the toolkits that Dragoman is compared with. Each runs in a separate virtual environment."""
