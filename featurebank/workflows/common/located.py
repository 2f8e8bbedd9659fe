"""A model's evidence for one answer, traced back to the sample's own frames."""

import warnings
from dataclasses import dataclass

import numpy as np
from PIL import Image

from featurebank.bank.layout import PartKind
from featurebank.bank.parts import FRAME, VIEW, X
from featurebank.classify.model import Evidence, Model
from featurebank.data.pixels import read_frames
from featurebank.data.sample import Sample
from featurebank.extract.decode import view_source
from featurebank.extract.tiles import Tiles, opened
from featurebank.report import slide_pictures
from featurebank.report.evidence import LONGEST, TILE, frame_strip, with_map
from featurebank.report.fonts import Pen
from featurebank.spec import FeatureSpec

FRAMES_SHOWN = 4


@dataclass(frozen=True)
class Located:
    sample: Sample
    spec: FeatureSpec
    kind: PartKind
    support: np.ndarray  # of each part, for the answer
    places: np.ndarray

    @classmethod
    def of(cls, model: Model, sample: Sample, evidence: Evidence, code: int) -> "Located":
        """`evidence` is from the first set that the model reads, and `code` a Subject's."""
        made = model.extracted[model.reads[0]]
        assert made.spec
        support = model.target.support(evidence.logits, code)
        return cls(sample, made.spec, made.parts, support, evidence.places)

    def strongest(self) -> dict[str, object]:
        """The columns of explain.csv. A whole frame has no x and y."""
        view, frame, x, y = self.places[self.support.argmax()].tolist()
        point = (
            {} if self.kind == "frames" else {"x": round(min(x, 1), 5), "y": round(min(y, 1), 5)}
        )
        return {"frame": int(frame), **point, "plane": self.spec.views[int(view)]}

    def picture(self, pen: Pen | None = None) -> Image.Image:
        """Without a pen, a volume or clip shows only its strongest frame."""
        order = np.argsort(-self.support, kind="stable")[:FRAMES_SHOWN]
        if self.kind == "tiles":
            return self._over_slide(pen)
        if self.kind == "patches":
            return with_map(self._pixels(0), self.support, self.places[:, X:])
        if pen is None:
            return Image.fromarray(self._pixels(order[0]))
        # A frame that counted for little should not be shown as if it had mattered.
        shown = [order[0], *(n for n in order[1:] if self.support[n] > self.support.max() / 10)]
        frames = [(self._name(part), self._pixels(part)) for part in shown]
        return frame_strip(frames, self.support, (self._name(0), self._name(-1)), pen)

    def geojson(self, name: str) -> bytes:
        with opened(self.sample.source) as slide:
            tiles = Tiles.around(self.places[:, X:], slide, self.spec.reading)
        return slide_pictures.geojson(tiles.corners, tiles.side, self.support, name)

    def _over_slide(self, pen: Pen | None) -> Image.Image:
        with opened(self.sample.source) as slide:
            tiles = Tiles.around(self.places[:, X:], slide, self.spec.reading)
            first, *others = slide_pictures.strongest(self.support)
            shown = [first, *(n for n in others if self.support[n] > self.support.max() / 10)]
            pixels = (
                [slide.read(x, y, tiles.side, TILE) for x, y in tiles.corners[shown]] if pen else []
            )
            overview = slide.overview(LONGEST)
        return slide_pictures.evidence_picture(overview, tiles.boxes, self.support, pixels, pen)

    def _name(self, part: int) -> str:
        view, frame = self.places[part, [VIEW, FRAME]].astype(int)
        return f"{self.spec.views[view]} frame {frame}".strip()

    def _pixels(self, part: int) -> np.ndarray:
        view, number = self.places[part, [VIEW, FRAME]].astype(int).tolist()
        with warnings.catch_warnings(action="ignore"):  # extraction has shown them
            source, reading = view_source(self.sample, self.spec.views[view], self.spec)
            [frame] = read_frames(source, reading, [number])
        return frame.pixels
