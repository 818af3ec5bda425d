import sys

from burnguard.hook.worker.server import serve

serve(*sys.argv[1:])
