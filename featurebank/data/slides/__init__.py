"""Whole pathology slides: opening them, finding their tissue, and laying tiles over it."""

from featurebank.data.slides.dicom import DicomSlide, dicom_slides, is_slide_header
from featurebank.data.slides.focus import is_sharp
from featurebank.data.slides.opening import companions, is_slide, open_slide
from featurebank.data.slides.slide import Slide
from featurebank.data.slides.tiff import has_asides
from featurebank.data.slides.tiling import MOST_TILES, TILE_MICRONS, Tiling, find_tiles, side_of
