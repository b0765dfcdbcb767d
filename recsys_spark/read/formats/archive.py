"""A zip file, unpacked into scratch."""

import shutil
import zipfile
import zlib

from recsys_spark.engine.filesystems.base import Files
from recsys_spark.errors import InputError

MOST_GROWTH, SMALL_BYTES = 100, 256 << 20  # ratings unpack to about five times their size


def is_archive(files: Files, path: str) -> bool:
    """A workbook is a zip file too."""
    with files.open(path) as file:
        if file.read(4) != b"PK\x03\x04" or path.lower().endswith(".xlsx"):
            return False
        return not zipfile.is_zipfile(file) or "[Content_Types].xml" not in zipfile.ZipFile(file).namelist()


def unpack(files: Files, path: str, scratch: Files, folder: str) -> None:
    try:
        with files.open(path) as file, zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            size, packed = (sum(getattr(each, name) for each in members) for name in ("file_size", "compress_size"))
            if size > max(SMALL_BYTES, MOST_GROWTH * packed):
                raise InputError(f"{path} unpacks to over {MOST_GROWTH} times its size, which is the limit.")
            if not members:
                raise InputError(f"{path} holds no data files.")
            for member in members:
                name = "/".join(part for part in member.filename.split("/") if part not in ("", ".", ".."))
                with archive.open(member) as source, scratch.create(f"{folder}/{name}") as target:
                    shutil.copyfileobj(source, target, 1 << 20)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is a damaged or encrypted zip file.") from error
