"""A file's kind, told by its first bytes: an upload has no name, and names can be wrong."""

import re

from polaract.errors import ClipError, UnknownFormatError

HEAD_BYTES = 512

# Videos go by the name of FFmpeg's demuxer and pictures by that of its decoder. FFmpeg is never
# left to probe, since it also knows playlists, which would make it open other files.
VIDEOS = {
    "mov": rb".{4}(ftyp|moov|mdat|wide|free)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF.{4}AVI ",
    "mpegts": rb"(G.{187}){2}G|(.{4}G.{187}){2}.{4}G",
    "mpeg": rb"\x00\x00\x01\xba",
    "asf": rb"\x30\x26\xb2\x75",
    "flv": rb"FLV\x01",
    "yuv4mpegpipe": rb"YUV4MPEG2",
}
PICTURES = {"png": rb"\x89PNG", "mjpeg": rb"\xff\xd8\xff", "bmp": rb"BM.{4}\0{4}", "pgm": rb"P5\s"}
_OTHERS = {"npy": rb"\x93NUMPY", "zip": rb"PK(\x03\x04|\x05\x06)", "tiff": rb"II[*+]\0|MM\0[*+]"}

STILLS = {".png", ".jpg", ".jpeg", ".bmp", ".pgm"}
_VIDEO_SUFFIXES = "mp4 m4v mov mkv webm avi ts mts m2ts mpg mpeg wmv flv y4m"
SUFFIXES = STILLS | {f".{s}" for s in f"{_VIDEO_SUFFIXES} tif tiff npy npz zip".split()}


def kind_of(head: bytes) -> str:
    for kind, signature in (_OTHERS | PICTURES | VIDEOS).items():
        if re.match(signature, head, re.DOTALL):
            return kind
    if not head:
        raise ClipError("it is empty")
    if re.match(rb"\x80[\x02-\x05]", head):
        raise UnknownFormatError("it is a pickle, which is never loaded; save it with numpy.save")
    raise UnknownFormatError(
        "its format is not one that holds a clip: a video (MP4, MOV, MKV, WebM, AVI, MPEG, WMV, "
        "FLV, Y4M), .npy, .npz, TIFF, PNG, JPEG, BMP, PGM, or a folder or zip of those"
    )
