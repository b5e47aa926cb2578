"""The data of `goldsift demo`, in the plain format. All of it is model-written, and its services are invented."""

from pathlib import Path

FOLDER = Path(__file__).parent
