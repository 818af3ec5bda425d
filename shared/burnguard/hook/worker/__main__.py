import sys

from burnguard.hook.worker.server import serve

serve(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
