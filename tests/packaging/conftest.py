import os

# Until .ci/run asks for them.
collect_ignore = [] if os.environ.get("GSSR_TEST_INSTALLS") else ["test_installs.py"]
