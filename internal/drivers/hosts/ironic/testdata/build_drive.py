"""Runs in Ironic's chroot: builds the config drives on stdin with Ironic's own
code, and prints the files of each ISO image as JSON, in base64."""
import base64
import gzip
import json
import subprocess
import sys
import tempfile
import types

from ironic.conductor import configdrive_utils

node = types.SimpleNamespace(uuid="the-node's-uuid", name="the-node's-name")
drives = []
for drive in json.load(sys.stdin):
    with tempfile.NamedTemporaryFile() as iso:
        iso.write(gzip.decompress(base64.b64decode(configdrive_utils.build_configdrive(node, drive))))
        iso.flush()

        def isoinfo(*args):
            return subprocess.check_output(["isoinfo", "-R", "-i", iso.name, *args])

        paths = [p for p in isoinfo("-f").decode().splitlines() if p.count("/") == 3]
        drives.append({p: base64.b64encode(isoinfo("-x", p)).decode() for p in paths})
json.dump(drives, sys.stdout)
