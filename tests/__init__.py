from tests import namespace

# Before anything starts a thread. The tests, and all that they start, then see loopback alone.
if not namespace.isolated():
    namespace.enter()
