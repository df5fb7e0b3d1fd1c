"""The executors' environment is checked before the work begins."""

import numpy as np
import pytest

import sslspark
from sslspark import InputError
from sslspark.engine.preflight import executor_versions, refuse_differences

DRIVER = {"sslspark": "0.2.0", "numpy": "1.26.4"}


def test_the_executors_report_their_versions(spark):
    found = executor_versions(spark)
    assert (found["sslspark"], found["numpy"]) == (sslspark.__version__, np.__version__)
    refuse_differences(found, found | {"numpy": f"{np.__version__[0]}.99"})


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ({"numpy": "2.1.0"}, "numpy 1.26.4, but the executors have 2.1.0"),
        ({"sslspark": "0.1.0"}, "sslspark 0.2.0"),
        ({"faiss": ""}, "cannot import faiss"),
    ],
)
def test_a_difference_that_would_break_a_run_is_named(own, cause):
    with pytest.raises(InputError, match=cause):
        refuse_differences(DRIVER, DRIVER | own)
