"""DICOM: classic and enhanced series and segmentations in, segmentations out."""

from fcmseg.io.dicom.reader import read
from fcmseg.io.dicom.seg_writer import Segment, check_seg_source, write_seg

__all__ = ["Segment", "check_seg_source", "read", "write_seg"]
