"""A Spark Connect server on loopback. As a program, it prints its URL, and for each line of input what it stores."""

import sys

# The server takes a free port itself. One that was probed first could be taken while the JVM starts.
SETTINGS = {
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": "0",
}


def url_of(session):
    """Of the server inside a classic session that has these settings."""
    service = getattr(session._jvm.org.apache.spark.sql.connect.service, "SparkConnectService$")
    return f"sc://127.0.0.1:{getattr(service, 'MODULE$').localPort()}"


if __name__ == "__main__":
    from pyspark.sql import SparkSession

    from sslspark.engine.session import OWN_SESSION_SETTINGS

    settings = {**OWN_SESSION_SETTINGS, **SETTINGS, "spark.ui.enabled": "false"}
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    print(url_of(session), flush=True)
    for _ in sys.stdin:
        print(len(session.sparkContext._jsc.sc().getRDDStorageInfo()), flush=True)
