"""Write a file so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
from pathlib import Path


def save_whole(path: Path, content: bytes | str) -> None:
    """Write beside `path`, and rename once all is on disk. Text is UTF-8. A link to a file is followed."""
    data = content.encode() if isinstance(content, str) else content
    if path.exists() and not path.is_file():  # a pipe or a terminal has nothing to lose
        path.write_bytes(data)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # a rename would replace a read-only file too
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
