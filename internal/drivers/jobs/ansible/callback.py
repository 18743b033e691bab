"""Writes a playbook's last failure and its artifacts to $METALBUS_RESULT."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "metalbus_result"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self):
        super().__init__()
        self.outcome = {}

    def v2_runner_on_failed(self, result, ignore_errors=False):
        if not ignore_errors:
            self.outcome = {
                "task": result._task.name or result._task.action,
                "host": result._host.get_name(),
                "message": " ".join(str(result._result.get(key, "")) for key in ("msg", "stderr")),
            }

    def v2_runner_on_unreachable(self, result):
        self.v2_runner_on_failed(result)

    def v2_playbook_on_stats(self, stats):
        artifacts = stats.custom.get("_run", {})
        self.outcome["artifacts"] = "hidden" if artifacts.get("_ansible_no_log") else artifacts
        with open(os.environ["METALBUS_RESULT"], "w", encoding="utf-8") as file:
            json.dump(self.outcome, file, default=str)
