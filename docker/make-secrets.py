"""Makes each of the files that it is given a secret at the first start, and keeps it after that."""

import secrets
import sys
from pathlib import Path

for path in map(Path, sys.argv[1:]):
    if not path.exists() or not path.stat().st_size:
        path.write_text(secrets.token_urlsafe(32))
        # Each container runs as another user. Only they, and root, can reach the volume.
        path.chmod(0o444)
