"""Has cloud-init read the config drive in FOLDER/seed/config_drive, and prints
what it found. Only the data source runs, so the machine is not configured."""
import base64
import json
import sys

from cloudinit import helpers
from cloudinit.sources import DataSourceConfigDrive

folder = sys.argv[1]
# An unreadable folder must fail the test, not start a search of the disks.
DataSourceConfigDrive.find_candidate_devs = lambda **_: []
source = DataSourceConfigDrive.DataSourceConfigDrive({}, None, helpers.Paths({"cloud_dir": folder, "run_dir": folder}))
if not source._get_data():
    sys.exit("cloud-init found no config drive")
json.dump({
    "id": source.get_instance_id(),
    "hostname": source.get_hostname(metadata_only=True).hostname,
    "keys": source.get_public_ssh_keys(),
    "userData": base64.b64encode(source.userdata_raw or b"").decode(),
    "links": len((source.network_json or {}).get("links", [])),
}, sys.stdout)
