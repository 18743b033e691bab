#!/usr/bin/env python3
"""A Redfish BMC whose systems are QEMU machines: power, boot device, boot mode, health.

Usage: bmc.py PORT DIR HOSTS MIB MIB (loopback only; `rig up` starts it). Any credentials pass.

System host-N has the disks DIR/host-N/disk{0,1}.raw and two ports, whose cables are
the taps swpNa and swpNb. The taps are held open here, so they can be moved to other
namespaces while the machine is off. Power on starts QEMU, and a forced power off kills
it. A graceful shutdown only presses the power button, which the system may ignore.
With no boot override a machine tries the network first, as many servers do.

DIR/host-N/console.log is the serial console, whose other end is on TCP port 7000+N for
the last caller. DIR/power.log has a line for each start and stop.
POST /rig/host-N with a JSON object changes the hardware:
  health  "OK", "Warning" or "Critical"
  pxe     false makes the firmware fail to boot from the network, and go on to the disk
  swap    true makes the kernel find the disks in the other order
  disks   1 takes the second disk out
  pulled  "a" or "b" pulls that cable, which both its ends notice; "" has both plugged in
"""
import contextlib
import fcntl
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Document = dict[str, Any]
Answer = tuple[int, Document | None]

ROOT = "/redfish/v1"
RESETS = ["On", "ForceOn", "ForceOff", "ForceRestart", "GracefulShutdown"]
KNOBS: dict[str, tuple[object, ...]] = {  # the first value is the usual one
    "health": ("OK", "Warning", "Critical"), "pxe": (True, False), "swap": (False, True), "disks": (2, 1),
    "pulled": ("", "a", "b"),
}
TUNSETIFF, TUNSETCARRIER = 0x400454CA, 0x400454E2
TAP_FLAGS = 0x0002 | 0x1000 | 0x4000  # IFF_TAP, IFF_NO_PI, IFF_VNET_HDR
# LACP uses no port whose speed is unknown. Open vSwitch's userspace datapath fills in no checksums.
NIC = "speed=1000,duplex=full" + (",csum=off" if os.environ.get("SWITCH") else "")


class Machine:
    def __init__(self, number: int, state: str, mebibytes: list[int]) -> None:
        self.number, self.name, self.state = number, f"host-{number}", state
        self.dir = f"{state}/{self.name}"
        self.lock, self.off, self.pid = threading.Lock(), threading.Event(), 0
        self.off.set()
        self.knobs = {knob: values[0] for knob, values in KNOBS.items()}
        self.boot: Document = {
            "BootSourceOverrideEnabled": "Disabled", "BootSourceOverrideTarget": "None",
            "BootSourceOverrideMode": "Legacy",
            "BootSourceOverrideTarget@Redfish.AllowableValues": ["None", "Pxe", "Hdd"],
        }
        os.makedirs(self.dir, exist_ok=True)
        shutil.copy("/usr/share/OVMF/OVMF_VARS_4M.fd", f"{self.dir}/nvram")
        for i, size in enumerate(mebibytes):
            with open(f"{self.dir}/disk{i}.raw", "ab") as disk:
                disk.truncate(size << 20)
        self.taps = [os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK) for _ in "ab"]
        for tap, letter in zip(self.taps, "ab"):
            fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", f"swp{number}{letter}".encode(), TAP_FLAGS))
        self.carrier(False)
        self.keyboard, self.keys = socket.socketpair()
        self.terminal: socket.socket | None = None
        threading.Thread(target=self.serve_serial, args=(socket.create_server(("127.0.0.1", 7000 + number)),), daemon=True).start()

    def serve_serial(self, listener: socket.socket) -> None:
        while True:
            self.terminal = listener.accept()[0]
            threading.Thread(target=self.type_from, args=(self.terminal,), daemon=True).start()

    def type_from(self, terminal: socket.socket) -> None:
        with contextlib.suppress(OSError), terminal:
            while typed := terminal.recv(4096):
                if not self.off.is_set():
                    self.keys.sendall(typed)

    def note(self, text: str) -> None:
        with open(f"{self.state}/power.log", "a") as log:
            print(time.strftime("%T"), self.name, text, file=log)

    def carrier(self, on: bool) -> None:
        for tap, letter in zip(self.taps, "ab"):
            with contextlib.suppress(OSError):
                while self.off.is_set() and os.read(tap, 65536):  # frames that no machine was there to take
                    pass
            fcntl.ioctl(tap, TUNSETCARRIER, struct.pack("i", on and letter != self.knobs["pulled"]))

    def tell_qemu(self, command: str, **arguments: object) -> None:
        with socket.socket(socket.AF_UNIX) as qmp:
            qmp.connect(f"{self.dir}/qmp")
            qmp.sendall(b'{"execute":"qmp_capabilities"}' + json.dumps({"execute": command, "arguments": arguments, "id": "done"}).encode())
            any('"done"' in line for line in qmp.makefile())

    def plug_cables(self) -> None:
        self.carrier(True)
        for i, letter in enumerate("ab"):
            self.tell_qemu("set_link", name=f"net{i}", up=letter != self.knobs["pulled"])

    def command(self, target: str, mode: str) -> list[str]:
        disk, net = (1, 2) if target == "Hdd" else (2, 1)
        command = ["qemu-system-x86_64", "-name", self.name, "-nodefaults", "-display", "none",
                   "-machine", "q35,smm=off,sata=off", "-accel", "tcg", "-cpu", "Nehalem,+rdrand", "-m", "1024",
                   "-serial", "stdio", "-qmp", f"unix:{self.dir}/qmp,server=on,wait=off"]
        if mode == "UEFI":
            command += ["-drive", "if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE_4M.fd",
                        "-drive", f"if=pflash,format=raw,file={self.dir}/nvram"]
        else:
            command += ["-machine", "graphics=off"]  # the BIOS and iPXE write to the serial console
        for i, tap in enumerate(self.taps):
            command += ["-netdev", f"tap,id=net{i},fd={tap}", "-device",
                        f"virtio-net-pci,netdev=net{i},mac=52:54:00:00:{self.number:02x}:{i:02x},{NIC}"
                        + (f",bootindex={net}" if i == 0 and self.knobs["pxe"] else ",romfile=")]
        for i in (0,) if self.knobs["disks"] == 1 else (1, 0) if self.knobs["swap"] else (0, 1):
            command += ["-drive", f"if=none,id=disk{i},format=raw,cache=unsafe,file={self.dir}/disk{i}.raw", "-device",
                        f"virtio-blk-pci,drive=disk{i},serial=disk{i}" + ("" if i else f",bootindex={disk}")]
        return command

    def start(self) -> None:
        how, mode = self.boot["BootSourceOverrideEnabled"], self.boot["BootSourceOverrideMode"]
        target = "None" if how == "Disabled" else self.boot["BootSourceOverrideTarget"]
        if how == "Once":
            self.boot.update(BootSourceOverrideEnabled="Disabled", BootSourceOverrideTarget="None")
        self.carrier(True)
        qemu = subprocess.Popen(self.command(target, mode), stdin=self.keyboard.fileno(), stdout=subprocess.PIPE,
                                pass_fds=self.taps, start_new_session=True)
        self.pid = qemu.pid
        with open(f"/proc/{qemu.pid}/stat") as stat, open(f"{self.dir}.pid", "w") as pid:
            print(qemu.pid, stat.read().rsplit(") ", 1)[1].split()[19], file=pid)  # for `rig down`
        self.off.clear()
        self.note(f"on: boot {target} ({how}, {mode})")
        threading.Thread(target=self.watch, args=(qemu, time.monotonic()), daemon=True).start()

    def watch(self, qemu: subprocess.Popen[bytes], since: float) -> None:
        with open(f"{self.dir}/console.log", "ab", buffering=0) as console:
            while qemu.stdout and (printed := os.read(qemu.stdout.fileno(), 4096)):
                console.write(printed.replace(b"\n", time.strftime("\n%T ").encode()))
                with contextlib.suppress(OSError):  # a serial port waits for nobody
                    if self.terminal:
                        self.terminal.send(printed, socket.MSG_DONTWAIT)
        _, status, usage = os.wait4(qemu.pid, 0)
        qemu.returncode = os.waitstatus_to_exitcode(status)
        why = {0: "by itself", -signal.SIGKILL: "cut"}.get(qemu.returncode, f"QEMU failed with {qemu.returncode}")
        self.note(f"off: {why}, after {time.monotonic() - since:.0f} s, CPU {usage.ru_utime + usage.ru_stime:.0f} s")
        self.carrier(False)
        self.off.set()

    def press_button(self) -> None:
        self.note("power button")
        # A machine that has only just started, or just stopped, misses it.
        with contextlib.suppress(OSError):
            self.tell_qemu("system_powerdown")

    def reset(self, kind: str) -> None:
        if not self.off.is_set() and kind == "GracefulShutdown":
            self.press_button()
        if not self.off.is_set() and kind in ("ForceOff", "ForceRestart"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self.off.wait()
        if self.off.is_set() and kind in ("On", "ForceOn", "ForceRestart"):
            self.start()

    def describe(self, path: str) -> Document:
        return {
            "@odata.id": path, "Id": self.name, "Name": self.name, "Manufacturer": "Rig",
            "PowerState": "Off" if self.off.is_set() else "On", "Boot": self.boot,
            "Status": {"State": "Enabled", "Health": self.knobs["health"]},
            "Links": {"ManagedBy": [], "Chassis": []},
            "Actions": {"#ComputerSystem.Reset": {"target": path + "/Actions/ComputerSystem.Reset",
                                                  "ResetType@Redfish.AllowableValues": RESETS}},
        }


machines: dict[str, Machine] = {}


def error(status: int, message: str) -> Answer:
    return status, {"error": {"code": "Base.1.0.GeneralError", "message": message}}


def answer(method: str, path: str, body: Document) -> Answer:
    if (method, path) == ("GET", ROOT):
        return 200, {"@odata.id": ROOT, "Id": "RootService", "Name": "Rig", "RedfishVersion": "1.6.0",
                     "Systems": {"@odata.id": ROOT + "/Systems"}}
    if (method, path) == ("GET", ROOT + "/Systems"):
        return 200, {"Name": "Systems", "Members": [{"@odata.id": f"{path}/{name}"} for name in machines]}
    m = re.fullmatch(rf"(/rig|{ROOT}/Systems)/([\w-]+)(/Actions/ComputerSystem\.Reset)?", path)
    if not m or m[2] not in machines:
        return error(404, "no such resource")
    machine = machines[m[2]]
    with machine.lock:
        if method == "POST" and m[1] == "/rig" and all(value in KNOBS.get(knob, ()) for knob, value in body.items()):
            machine.knobs.update(body)
            if "pulled" in body and not machine.off.is_set():
                machine.plug_cables()
        elif method == "POST" and m[3] and body.get("ResetType") in RESETS:
            machine.reset(body["ResetType"])
        elif method == "PATCH" and not m[3] and isinstance(body.get("Boot"), dict):
            machine.boot.update(body["Boot"])
        elif method == "GET" and not m[3]:
            return 200, machine.describe(path)
        else:
            return error(400, "unsupported request")
    return 204, None


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def serve(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, doc = answer(self.command, self.path.split("?")[0].rstrip("/"), body)
        if self.command != "GET":
            print(time.strftime("%T"), self.command, self.path, body, status, flush=True)
        data = b"" if doc is None else json.dumps(doc).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = serve

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    for number in range(1, int(sys.argv[3]) + 1):
        machines[f"host-{number}"] = Machine(number, sys.argv[2], [int(size) for size in sys.argv[4:]])
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
