"""Molecules from NCBI's PubChem3D, as gzipped SDF files."""

import functools
import gzip
import os
import re
import shutil
from pathlib import Path

import requests

from components.base.locations import gfile, is_remote, whole_file
from modules.errors import InputError, TfxpressError
from pipeline.authoring.downloads.order import Note, Order
from pipeline.authoring.downloads.web import get

URL = "https://ftp.ncbi.nlm.nih.gov/pubchem/Compound_3D/01_conf_per_cmpd/SDF/"


def download(order: Order) -> str:
    """The first files of the folder's listing. Those already there are kept."""
    if order.files < 1 or order.rows:
        raise InputError("Molecules come in whole files. Give --files, of 1 or more.")
    url, folder, note = (order.url or URL).rstrip("/"), order.folder, order.note
    listing = get(f"{url}/", lambda response: response.text, note)
    names = sorted(set(re.findall(r'href="(\w+\.sdf\.gz)"', listing)))[: order.files]
    if not names:
        raise TfxpressError(f"{url} lists no .sdf.gz file. Give another address with --from.")
    for number, name in enumerate(names, 1):
        target, progress = f"{folder}/{name}", f"[{number}/{len(names)}] {name}"
        if gfile().exists(target) if is_remote(target) else os.path.exists(target):
            note(f"{progress} is already there")
            continue
        note(progress)
        with whole_file(target) as partial:
            get(f"{url}/{name}", functools.partial(_save_gzip, partial, note), note)
    return folder


def _save_gzip(path: Path, note: Note, response: requests.Response) -> None:
    with open(path, "wb") as file:
        for megabytes, block in enumerate(response.iter_content(2**20), 1):
            file.write(block)
            if megabytes % 10 == 0:
                note(f"  {megabytes} MB")
    # Reading to the end checks gzip's own checksum.
    with gzip.open(path) as content, open(os.devnull, "wb") as nowhere:
        if not content.read(1):
            raise EOFError
        shutil.copyfileobj(content, nowhere)
