"""Runs a script on a robot that may have no Python. Ansible's own `copy` needs one there.

script   For `sh`.
files    Sent first, to a folder under `staging`. The script runs there, with them as "$@".
fetch    A path on the workstation. The script writes "$1", under `staging`, which is saved there.
json     The script prints a duckboard document. It becomes `document`, and decides `changed`.

A lost connection is a failure with `offline` set, so that a playbook can tell what it means.
"""

import contextlib
import json
import os
import re
import shlex

from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure
from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    _supports_check_mode = False

    def run(self, tmp=None, task_vars=None):
        super().run(tmp, task_vars)
        _, args = self.validate_argument_spec(
            {
                "script": {"type": "str", "required": True},
                "files": {"type": "list", "elements": "str", "default": []},
                "fetch": {"type": "path"},
                "staging": {"type": "str"},
                "json": {"type": "bool", "default": False},
            }
        )
        try:
            if args["files"]:
                done = self._run_beside(args["files"], args["staging"], args["script"])
            elif args["fetch"]:
                done = self._run_and_fetch(args["fetch"], args["staging"], args["script"])
            else:
                done = self._low_level_execute_command(shlex.join(["sh", "-c", args["script"]]))
        except AnsibleConnectionFailure as error:
            return {"failed": True, "offline": True, "msg": _last_line(str(error))}
        return {"offline": False, **_judge(done, args["json"])}

    def _make_folder(self, staging):
        # Made by the login user, who is the one that sends and fetches files.
        template = shlex.quote(f"{staging}/duckboard.XXXXXX")
        made = self._low_level_execute_command(f"mktemp -d {template}", sudoable=False)
        if made["rc"]:
            raise AnsibleActionFail(f"{_last_line(made['stderr'])}; set duckboard_staging")
        return _last_line(made["stdout"])

    def _run_and_fetch(self, target, staging, script):
        folder = self._make_folder(staging)
        made = f"{folder}/{os.path.basename(target)}"
        try:
            done = self._low_level_execute_command(shlex.join(["sh", "-c", script, "sh", made]))
            if done["rc"] == 0:
                os.makedirs(os.path.dirname(os.path.abspath(target)), exist_ok=True)
                self._connection.fetch_file(made, os.path.abspath(target))
        finally:
            self._low_level_execute_command(f"rm -rf {shlex.quote(folder)}", sudoable=False)
        return done

    def _run_beside(self, files, staging, script):
        folder = self._make_folder(staging)
        sent = [f"{folder}/{os.path.basename(file)}" for file in files]
        clean_up = f"rm -rf {shlex.quote(folder)}"
        try:
            for file, target in zip(files, sent, strict=True):
                self._transfer_file(file, target)
        except Exception:
            self._low_level_execute_command(clean_up, sudoable=False)
            raise
        # The robot cleans up by itself, since the connection may not last until the end.
        return self._low_level_execute_command(
            f"trap {shlex.quote(clean_up)} EXIT; cd {shlex.quote(folder)} && "
            + shlex.join(["sh", "-c", script, "sh", *sent])
        )


def _judge(done, wants_json):
    document = _document(done["stdout"]) if wants_json else None
    result = {"document": document} if document else {"stdout": done["stdout"]}
    if done["rc"] == 0 and (document or not wants_json):
        return {**result, "changed": bool(document and document.get("changed"))}
    match document:
        case {"error": {"message": message, "fix": fix, "path": path}}:
            subject = f"{os.path.basename(path)}: " if path else ""
            reason = f"{subject}{message}; fix: {fix}"
        case _:
            # install.sh's own refusals are in words, over several lines.
            said = re.search(r"(?ms)^error: .*", done["stderr"])
            reason = " ".join(said[0].split()) if said else _last_line(done["stderr"])
    return {**result, "failed": True, "msg": reason or f"exit status {done['rc']}, and no answer"}


def _document(stdout):
    """A login script may print before it."""
    for brace in re.finditer(r"\{", stdout):
        with contextlib.suppress(ValueError):
            return json.loads(stdout[brace.start() :])
    return None


def _last_line(text):
    return text.strip().rpartition("\n")[2].strip()
