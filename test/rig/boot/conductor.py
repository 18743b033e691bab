"""Runs Ironic, with one change that leaves the processor to the machines.

Ironic hashes the BMC's password anew, in 600,000 rounds, for every Redfish call.
Remembering the result changes no answer.
"""
import functools
import hashlib
import importlib

setattr(hashlib, "pbkdf2_hmac", functools.cache(hashlib.pbkdf2_hmac))

if __name__ == "__main__":
    importlib.import_module("ironic.command.singleprocess").main()
