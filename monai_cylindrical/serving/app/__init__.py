"""Our MONAI Label app: its tasks, its datastore and its web application."""
