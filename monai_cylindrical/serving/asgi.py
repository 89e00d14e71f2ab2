"""MONAI Label's web application, with CORS closed. By default it lets any web page in a browser read the scans.

The setting cannot come from the environment, where MONAI Label 0.8.5 fails to turn it back into JSON.
"""

from importlib import import_module

from monailabel.config import settings
from starlette.middleware.trustedhost import TrustedHostMiddleware

settings.MONAI_LABEL_CORS_ORIGINS = [f"http://127.0.0.1:{settings.MONAI_LABEL_SERVER_PORT}"]
app = import_module("monailabel.app").app
# A page could otherwise get round that by pointing its own host name at this computer.
app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
