"""Checked downloads into the cache."""

import hashlib
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import torch
from filelock import FileLock
from torchvision.datasets.utils import calculate_md5

from lit_adv.errors import UserError, gist
from lit_adv.seeding import stable_hash


def cache_folder() -> Path:
    """Beside torch's own downloads, so `TORCH_HOME` moves it."""
    return Path(torch.hub.get_dir()) / "lit-adv"


def fetch(
    url: str, *, cure: str, sha256: str | None = None, md5: str | None = None, git_blob: str | None = None
) -> Path:
    """The file at `url`, downloaded once. It enters the cache only whole and with the right checksum.

    Args:
        url: Where the file is.
        cure: What the user can do if the download fails.
        sha256: The file's SHA-256, or the start of it.
        md5: The file's MD5, for publishers who give nothing else.
        git_blob: The id that git gives the file, likewise.
    """
    # Unrelated files are often named alike, so each URL has a folder.
    path = cache_folder() / "downloads" / f"{stable_hash(url):016x}" / PurePosixPath(urlsplit(url).path).name
    unchecked = path.with_name(f"{path.name}.unchecked")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if path.exists():
            return path
        try:
            torch.hub.download_url_to_file(url, str(unchecked), hash_prefix=sha256)
            if md5 and calculate_md5(unchecked) != md5:
                raise OSError(f"the file's MD5 is not {md5}")
            if git_blob and _git_blob_id(unchecked.read_bytes()) != git_blob:
                raise OSError(f"the file's git blob id is not {git_blob}")
            return unchecked.replace(path)
        except (OSError, HTTPException, RuntimeError) as error:
            raise UserError(f"Could not download {url}: {gist(error)}.\n{cure}") from error
        finally:
            unchecked.unlink(missing_ok=True)


def _git_blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
