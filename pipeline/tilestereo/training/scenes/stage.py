"""Turns a scene, its lights and a camera into a stereo pair."""

from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array
from tilestereo.training.scenes import lights, materials
from tilestereo.training.scenes.cameras import Camera, ZBuffer, rescaled, right_of
from tilestereo.training.scenes.kernels.shade import SAMPLES, shade
from tilestereo.training.scenes.lights import Lighting
from tilestereo.training.scenes.materials import LEFT, RIGHT, Material
from tilestereo.training.scenes.scene import Mesh, Scene

PREVIEW_STEP = 4  # pixels between the samples from which the range of disparities is judged


@dataclass(frozen=True)
class Stage:
    """All that decides a pair."""

    scene: Scene
    camera: Camera  # the left one
    shape: tuple[int, int]
    lighting: Lighting
    widest_span: float  # px: the baseline shrinks until the disparities span no more
    lowest: float | None = None  # px: the right view is shifted to make this the least disparity
    right_lighting: Lighting | None = None
    right_materials: list[Material] | None = None


def _fitted_camera(stage: Stage, mesh: Mesh) -> Camera:
    """Returns the left camera with the range of disparities that the stage asks for."""
    matrix = stage.camera.matrix / np.array([[PREVIEW_STEP], [PREVIEW_STEP], [1], [1]])
    preview = ZBuffer(mesh.corners, matrix, (stage.shape[0] // PREVIEW_STEP, stage.shape[1] // PREVIEW_STEP))
    owners = preview.draw(np.ones(len(mesh.corners), bool))
    low, high = np.percentile(preview.nearness[owners >= 0], [0.1, 99.9]) if owners.max() >= 0 else (0, 0)
    scale = stage.widest_span / max(high - low, stage.widest_span)
    return rescaled(stage.camera, scale, 0 if stage.lowest is None else stage.lowest - scale * low)


def draw_pair(stage: Stage, bank: Array) -> tuple[Array, Array, Array, Array]:
    """Returns float32 (height, width): the left and right views, then the disparities of each."""
    mesh = stage.scene.mesh()
    camera = _fitted_camera(stage, mesh)
    own = list(stage.scene.materials)
    casts = np.array([each.casts_shadow for each in own])[mesh.material_of]
    seen_by = np.array([each.seen_by for each in own])[mesh.material_of]
    is_glass = np.array([each.transparency > 0 for each in own])[mesh.material_of]

    def view(
        camera: Camera, is_seen: Array, looks: list[Material], lit: tuple[Array, ...]
    ) -> tuple[Array, Array]:
        buffer = ZBuffer(mesh.corners, camera.matrix, stage.shape, SAMPLES)
        image = np.full(stage.shape, stage.lighting.sky, np.float32)
        table = materials.table(looks)
        for is_drawn in (is_seen & ~is_glass, is_seen & is_glass):
            if is_drawn.any():
                shade(
                    mesh[:4],
                    buffer.planes,
                    buffer.draw(is_drawn),
                    mesh.material_of,
                    table,
                    bank,
                    lit,
                    camera.eye,
                    image,
                )
        centres = buffer.nearness[SAMPLES // 2 :: SAMPLES, SAMPLES // 2 :: SAMPLES]
        return image, np.where(np.isfinite(centres), centres, np.float32(np.nan))

    lit = lights.prepare(stage.lighting, mesh.corners, casts & (seen_by != RIGHT))
    left, disparity = view(camera, seen_by != RIGHT, own, lit)
    if stage.right_lighting is not None:
        lit = lights.prepare(stage.right_lighting, mesh.corners, casts & (seen_by != LEFT))
    right, right_disparity = view(right_of(camera), seen_by != LEFT, stage.right_materials or own, lit)
    return left, right, disparity, right_disparity
