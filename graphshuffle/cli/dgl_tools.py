"""`graphshuffle dgl-tools`"""

from pathlib import Path


def dgl_tools() -> None:
    """Print the folder of the scripts that take the place of DGL's, such as dispatch_data.py."""
    print(Path(__file__).resolve().parents[1] / "dropin" / "scripts")
