"""Replacing a result on a real S3 server that refuses some requests. `make test-s3` installs it and runs these."""

import http.client
import io
import json
import os
import re
import subprocess
import uuid
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark import InputError
from sslspark.io.storage import locate
from tests import connect_server
from tests.support import as_result

HOME = Path(__file__).parents[2] / ".venv-s3"
JARS = ("hadoop-aws-3.3.1.jar", "aws-java-sdk-bundle-1.11.901.jar")
OLD, NEW = list(range(200)), list(range(1000, 1300))
ALWAYS = 10**6
S3A = {
    "access.key": "dummy",
    "secret.key": "dummy",
    "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    "endpoint.region": "us-east-1",
    "path.style.access": "true",
    "connection.ssl.enabled": "false",
    # This connector is older than Spark's Hadoop, whose defaults have units.
    "connection.timeout": "20000",
    "connection.establish.timeout": "5000",
    "threads.keepalivetime": "60",
    "multipart.purge.age": "86400",
}


@pytest.fixture(scope="module")
def server():
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_REGION="us-east-1")
    os.environ.update(AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy")
    command = [HOME / "bin/python", "-P", Path(__file__).with_name("s3_server.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        port = int(process.stdout.readline())

        def refuse(pattern="", passed=0, refused=0):
            print(
                json.dumps({"pattern": pattern, "passed": passed, "refused": refused}), file=process.stdin, flush=True
            )
            process.stdout.readline()

        def request(method, path, body=None):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            signed = "AWS4-HMAC-SHA256 Credential=dummy/20240101/us-east-1/s3/aws4_request"
            connection.request(method, path, body, {"Authorization": signed, "Content-Type": "binary/octet-stream"})
            response = connection.getresponse()
            assert response.status == 200
            return response.read()

        yield SimpleNamespace(port=port, refuse=refuse, request=request)


@pytest.fixture(scope="module")
def engines(server):
    """Classic Spark, and Connect to the same JVM."""
    from pyspark.sql import SparkSession
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    from sslspark.engine.session import OWN_SESSION_SETTINGS, engine_for

    s3a = {**S3A, "endpoint": f"http://127.0.0.1:{server.port}"}
    settings = {
        **OWN_SESSION_SETTINGS,
        **{f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()},
        "spark.driver.extraClassPath": os.pathsep.join(str(HOME / "jars/sagemaker_pyspark/jars" / jar) for jar in JARS),
        "spark.ui.enabled": "false",
        **connect_server.SETTINGS,
    }
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as classic:
        classic.sparkContext.setLogLevel("OFF")
        remote = ConnectSession.builder.remote(connect_server.url_of(classic)).create()
        with engine_for(classic) as one, engine_for(remote) as other:
            yield {"classic": one, "remote": other}
        remote.stop()


class Bucket:
    """A result as any other reader of the bucket would find it."""

    def __init__(self, server, engine):
        self.server, self.engine, self.name = server, engine, uuid.uuid4().hex
        server.refuse()
        server.request("PUT", f"/{self.name}")
        self.output = self.at("out")

    def at(self, key):
        return locate(self.engine, f"s3a://{self.name}/{key}")

    def put(self, key, table):
        pq.write_table(table, content := io.BytesIO())
        self.server.request("PUT", f"/{self.name}/{key}", content.getvalue())

    def put_result(self):
        for part in range(3):
            self.put(f"out/part-0000{part}.parquet", as_result(pa.table({"id": OLD[part::3]})))
        self.server.request("PUT", f"/{self.name}/out/_SUCCESS", b"")

    def write(self, ids):
        self.output.write(self.engine.scatter([as_result(pa.table({"id": ids[part::3]})) for part in range(3)]), True)

    def listed(self):
        listing = self.server.request("GET", f"/{self.name}").decode()
        return [key for key in re.findall("<Key>(.*?)</Key>", listing) if not key.endswith("/")]

    def published(self):
        """The ids under _SUCCESS."""
        if "out/_SUCCESS" not in (keys := self.listed()):
            return None
        parts = (self.server.request("GET", f"/{self.name}/{key}") for key in keys if key.startswith("out/part-"))
        return sorted(row for part in parts for row in pq.read_table(io.BytesIO(part))["id"].to_pylist())


@pytest.mark.parametrize("kind", ["classic", "remote"])
def test_a_result_is_written_replaced_and_read(server, engines, kind):
    bucket = Bucket(server, engines[kind])
    for ids in (OLD, NEW):
        bucket.write(ids)
        assert bucket.published() == ids
        assert all(key.startswith("out/") for key in bucket.listed())
    assert bucket.output.frame().count() == len(NEW)


@pytest.mark.parametrize("kind", ["classic", "remote"])
@pytest.mark.parametrize("refused", [1, ALWAYS])
def test_a_refused_copy_never_leaves_some_of_the_rows_under_success(server, engines, kind, refused):
    bucket = Bucket(server, engines[kind])
    bucket.put_result()
    server.refuse("COPY /[^/]+/out/part-", 1, refused)
    with pytest.raises(Exception, match=r"Access ?Denied"):
        bucket.write(NEW)
    # Connect has to copy the earlier rows back, which it cannot while every copy is refused.
    assert bucket.published() == (None if (kind, refused) == ("remote", ALWAYS) else OLD)
    server.refuse()
    with pytest.raises(InputError, match="already exists"):
        bucket.output.check_output(False)
    assert bucket.published() == OLD
    assert all(key.startswith("out/") for key in bucket.listed())


@pytest.mark.parametrize("kind", ["classic", "remote"])
def test_a_first_write_that_fails_leaves_nothing(server, engines, kind):
    bucket = Bucket(server, engines[kind])
    server.refuse("COPY /[^/]+/out/part-", 1, 1)
    with pytest.raises(Exception, match=r"Access ?Denied"):
        bucket.write(NEW)
    assert bucket.listed() == []
    bucket.output.check_output(False)


@pytest.mark.parametrize(
    ("pattern", "whole"),
    [("(COPY /[^/]+/out/part-00001|DELETE /[^/]+/out/part-)", OLD), (r"DELETE /[^/]+/out/part-00001\.parquet", NEW)],
)
def test_the_next_run_settles_what_a_run_could_not_undo(server, engines, pattern, whole):
    bucket = Bucket(server, engines["classic"])
    bucket.put_result()
    server.refuse(pattern, 0, ALWAYS)
    with pytest.raises(Exception, match=r"Access ?Denied"):
        bucket.write(NEW)
    assert bucket.published() is None
    with pytest.raises(InputError, match="being replaced"):
        bucket.output.frame()
    server.refuse()
    bucket.output.check_output(True)
    assert bucket.published() == whole


def test_a_single_object_is_brought_back(server, engines):
    bucket = Bucket(server, engines["classic"])
    bucket.put("out", pa.table({"id": OLD}))
    server.refuse("COPY /[^/]+/out/part-", 1, 1)
    with pytest.raises(Exception, match=r"Access ?Denied"):
        bucket.write(NEW)
    assert bucket.listed() == ["out"]
    bucket.write(NEW)
    assert bucket.published() == NEW


@pytest.mark.parametrize("kind", ["classic", "remote"])
def test_other_data_in_the_bucket_is_spared(server, engines, kind):
    bucket = Bucket(server, engines[kind])
    bucket.put("theirs/part-00000.parquet", pa.table({"id": OLD}))
    bucket.put_result()
    server.request("PUT", f"/{bucket.name}/out/_delta_log/00000000000000000000.json", b"{}")
    for name, cause in (("theirs", "columns"), ("out", "Delta table")):
        with pytest.raises(InputError, match=cause):
            bucket.at(name).check_output(True)
    with pytest.raises(InputError, match="Delta table"):
        bucket.output.frame()
