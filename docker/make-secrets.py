"""Makes the tokens and Grafana's password at the first start, and keeps them after that."""

import secrets
import sys
from pathlib import Path

for name in ("token", "ray-token", "grafana-password"):
    path = Path(sys.argv[1], name)
    if not path.exists() or not path.stat().st_size:
        path.write_text(secrets.token_urlsafe(32))
        # Each container runs as another user. Only they, and root, can reach the volume.
        path.chmod(0o444)
