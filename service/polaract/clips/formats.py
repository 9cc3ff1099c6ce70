"""A file's kind, told by its first bytes: an upload has no name, and names can be wrong."""

import re

from polaract.errors import ClipError, UnknownFormatError

HEAD_BYTES = 1024

# Videos go by the name of FFmpeg's demuxer, and pictures by that of its decoder. FFmpeg is never
# left to probe, since it also knows playlists, which would make it open other files.
VIDEOS = {
    "mov": rb".{4}(ftyp|moov|mdat|wide|free)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF.{4}AVI ",
    "mpegts": rb"(G.{187}){2}G|(.{4}G.{187}){2}.{4}G",
    "mpeg": rb"\0\0\x01\xba",
    "asf": rb"\x30\x26\xb2\x75",
    "flv": rb"FLV\x01",
    "yuv4mpegpipe": rb"YUV4MPEG2",
    "ogg": rb"OggS",
    "nut": rb"nut/multimedia",
    "mxf": rb"\x06\x0e\x2b\x34",
    "ivf": rb"DKIF",
    "dv": rb"\x1f\x07\0",
    "gif": rb"GIF8[79]a",
    "apng": rb"\x89PNG((?!IDAT).)*acTL",
    "ser": rb"LUCAM-RECORDER",
    "h264": rb"\0{2,3}\x01[\x06\x09\x27\x47\x67]",
    "hevc": rb"\0{2,3}\x01[\x40\x46]\x01",
    "mpegvideo": rb"\0\0\x01\xb3",
    "m4v": rb"\0\0\x01\xb0",
}
PICTURES = {
    "png": rb"\x89PNG",
    "mjpeg": rb"\xff\xd8\xff",
    "bmp": rb"BM.{4}\0{4}",
    "pgm": rb"P[1-7fF]\s+[\d#A-Z]",
    "webp": rb"RIFF.{4}WEBP",
    "jpeg2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "exr": rb"\x76\x2f\x31\x01",
}
DATASETS = {
    "mat73": rb"MATLAB 7\.3",
    "mat": rb"MATLAB|.{124}(\0\x01IM|\x01\0MI)",
    "hdf5": rb"(.{512})?\x89HDF\r\n",
}
_OTHERS = {"npy": rb"\x93NUMPY", "zip": rb"PK(\x03\x04|\x05\x06)", "tiff": rb"II[*+]\0|MM\0[*+]"}
_REFUSED = {
    rb"\x80[\x02-\x05]": "it is a pickle, which is never loaded; save it with numpy.save",
    rb"\xed\xfe\0\0": (
        "it is a NorPix sequence, which is not read; "
        "export it from StreamPix as TIFF pictures or as uncompressed AVI"
    ),
    rb".{4}ftyp(hei[cx]|mif1|avif)": "it is a HEIF or AVIF picture, which is not read; use PNG",
    rb"RIFF.{4}WEBPVP8X.{14,}ANIM\x06\0\0\0": "it is an animated WebP; convert it to video",
}
_SIGNATURES = _OTHERS | DATASETS | VIDEOS | PICTURES


def _suffixes(names: str) -> set[str]:
    return {f".{name}" for name in names.split()}


STILLS = _suffixes(
    "png jpg jpeg jpe jfif bmp dib pgm ppm pbm pnm pam pfm webp jp2 j2k exr heic avif"
)
RAW = _suffixes("raw bin")
STACKS = RAW | _suffixes("npy npz tif tiff h5 hdf5 hdf mat gif")
"""Files that may hold one frame or many."""

SUFFIXES = (
    STILLS
    | STACKS
    | _suffixes(
        "zip mp4 m4v mov 3gp 3g2 mkv webm avi ts mts m2ts mpg mpeg m2v vob wmv asf flv y4m ogv nut "
        "mxf ivf dv apng ser seq h264 264 h265 265 hevc mjpg mjpeg"
    )
)


def kind_of(head: bytes) -> str:
    if not head:
        raise ClipError("it is empty")
    for signature, reason in _REFUSED.items():
        if re.match(signature, head, re.DOTALL):
            raise UnknownFormatError(reason)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    raise UnknownFormatError(
        "its format is not one that holds a clip: a video, a picture, .npy, .npz, HDF5, .mat, "
        "or a folder or zip of those. For raw frames, give frame_size and pixel_format",
        needs=["frame_size", "pixel_format"],
    )
