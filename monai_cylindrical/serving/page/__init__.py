"""The page in the browser: its files in `static/`, and the routes that they talk to."""
