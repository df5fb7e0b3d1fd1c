"""moto's S3 server on loopback, which refuses the requests that it is told to. It runs in an environment of its own.

Each line of input is a pattern for "METHOD path", where a copy's method is COPY; how many matching requests to let
pass first; and how many to refuse then.
"""

import json
import logging
import re
import sys
import threading

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

store, lock = create_backend_app("s3"), threading.Lock()
rule = {"pattern": "", "passed": 0, "refused": 0}


def application(environ, respond):
    method = "COPY" if "HTTP_X_AMZ_COPY_SOURCE" in environ else environ["REQUEST_METHOD"]
    with lock:
        if re.search(rule["pattern"], f"{method} {environ['PATH_INFO']}"):
            rule["passed"] -= 1
            if 0 < -rule["passed"] <= rule["refused"]:
                respond("403 Forbidden", [("Content-Type", "application/xml")])
                return [b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"]
        return store(environ, respond)


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, application, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.port, flush=True)
for line in sys.stdin:
    rule.update(json.loads(line))
    print(flush=True)
