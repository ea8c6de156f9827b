"""`--model latent --image-shape`: from a table of pixels to its hierarchy, scores and image model.

The slides name a convolutional encoder and decoder and no more, so this design is our own.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.pixels import row_by_row
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Graph
from dicd_cli.learners.contract import Fit, Monitor, Progress, Task
from dicd_cli.learners.latent.hierarchy import Hierarchy, adjacency_of
from dicd_cli.learners.latent.images.edges import Structure, find_structure
from dicd_cli.learners.latent.images.effects import PROBE_ROWS, moved_shares
from dicd_cli.learners.latent.images.training import Trainer
from dicd_cli.learners.loop import working_on
from dicd_cli.learners.settings import ImageSettings
from dicd_cli.model.image_networks import ImageVae, Networks
from dicd_cli.model.images import ImageModel, spans, to_unit_range
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted

FEWEST_IMAGES = 50  # With fewer, the networks only memorise them.

# Without `--latents`, the lowest layer has at most this size, and each latent this many children.
_USUAL_LOWEST = 16
_USUAL_CHILDREN = 4
_LEAST_PIXELS = 3  # that vary, for each lowest latent

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 500

# This share of the values at each end is clipped, or one hot pixel would set the range.
_CLIPPED_SHARE = 0.001

# Held-out images that are reconstructed worse than this have little in common with the others.
_POOR_FIT = 0.3

# Of a picture: the images that it starts from, and the values that a latent takes.
_EXAMPLES = 4
_PERCENTILES = (1, 10, 30, 50, 70, 90, 99)
_TYPICAL_SHARE = 0.4  # of the commoner half of the images, from which the examples come


def learn(task: Task, settings: ImageSettings, monitor: Monitor) -> Fit:
    dataset, shape = task.dataset, settings.image_shape
    if (rows := len(dataset.cells)) < FEWEST_IMAGES:
        raise InputError(
            f"--image-shape needs {FEWEST_IMAGES} images, one a row, and the table has {rows:,}."
        )
    order = row_by_row(dataset.columns, shape)
    columns = tuple(dataset.columns[place] for place in order)
    rng = np.random.default_rng(settings.seed)
    images = dataset.cells[rng.permutation(rows)[:, None], order]
    sizes = _layer_sizes(settings.latents, images)
    images = to_unit_range(images, limits := _limits(images)).astype(np.float32)
    held_out, training = np.split(images, [min(int(_HELD_OUT_SHARE * rows), _MOST_HELD_OUT)])
    mean_image = np.nansum(images, 0, float) / np.maximum((~np.isnan(images)).sum(0), 1)

    advice = "Keep fewer images with --sample, or scale them down."
    with working_on(settings.device, advice) as (device, device_notes):
        trainer = Trainer(ImageVae(shape, sizes), training, mean_image, rng, device)
        networks, is_alive, steps = trainer.train(monitor), trainer.is_alive, trainer.steps
        del trainer  # It holds a copy of the images.

    monitor.report(Progress("Measuring the latents"))
    structure = find_structure(networks, is_alive, images[:PROBE_ROWS], columns)
    model = _model(networks, structure, images, limits)
    edges = structure.edges(model.scales, float(np.ptp(limits)))
    hierarchy, children = structure.hierarchy, {edge.target for edge in edges}
    explained = _explained(networks, held_out)[: len(hierarchy.masks)]
    shares = moved_shares(networks, images[:PROBE_ROWS], structure.places)
    details = {
        "layers": [list(hierarchy.names(layer + 1)) for layer in range(len(hierarchy.masks))],
        "unplaced": [name for name in dataset.columns if name not in children],
        "sizes_allowed": list(sizes),
        "image": {
            "steps": steps,
            "held_out_rows": len(held_out),
            "explained": [round(each, 4) for each in explained],
            "moved": dict(zip(hierarchy.latents, np.round(shares, 4).tolist(), strict=True)),
        },
    }
    graph = Graph(dataset.columns + hierarchy.latents, edges)
    notes = [*device_notes, *_notes(hierarchy, sizes, explained, monitor.timed_out)]
    return Fit(graph, str(device), details, notes, image=model)


def _model(networks: Networks, structure: Structure, images: Floats, limits: Floats) -> ImageModel:
    """Its scores are standardised on these images."""
    values = networks.latents(noise := networks.noise(images))[:, structure.places]
    centres, scales = values.mean(0), structure.signs() * values.std(0)
    scores = (values - centres) / scales
    return ImageModel(
        columns=structure.hierarchy.columns,
        latents=structure.hierarchy.latents,
        shape=networks.vae.shape,
        sizes=networks.vae.sizes,
        limits=limits,
        mean_image=networks.mean_image,
        parameters=networks.parameters,
        adjacency=adjacency_of(networks.masks, networks.vae.sizes[0]),
        places=structure.places,
        centres=centres,
        scales=scales,
        examples=noise[_typical_rows(networks, images[:PROBE_ROWS], noise[:PROBE_ROWS])],
        percentiles=np.array(_PERCENTILES, float),
        levels=np.percentile(scores, _PERCENTILES, axis=0).T,
    )


def _layer_sizes(given: tuple[int, ...] | None, images: Floats) -> tuple[int, ...]:
    varying = int((np.fmin.reduce(images) < np.fmax.reduce(images)).sum())
    if not varying:
        raise InputError("The images are all the same, so there is nothing to learn.")
    if varying < 2 * (given[0] if given else 1):
        remedy = f" Use --latents {varying // 2} or fewer." * (varying > 1)
        raise InputError(
            f"The images differ in {counted(varying, 'pixel')}, and each of the lowest latents"
            f" needs two.{remedy}"
        )
    lowest = min(max(varying // _LEAST_PIXELS, 1), _USUAL_LOWEST)
    return given or ((lowest, max(lowest // _USUAL_CHILDREN, 1)) if lowest > 1 else (1,))


def _limits(images: Floats) -> Floats:
    """One range for all pixels, which keeps the background flat."""
    limits: Floats = np.nanquantile(images[:PROBE_ROWS], [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE])
    return limits if limits[0] < limits[1] else np.array([np.nanmin(images), np.nanmax(images)])


def _typical_rows(networks: Networks, images: Floats, noise: Floats) -> Places:
    """Common images that the top layer reconstructs well, each the least like those before it."""
    decoded = _from_layer(networks, noise, -1)
    errors, sizes = (np.nansum((images - x) ** 2, 1) for x in (decoded, decoded.mean(0)))
    common = np.square(noise).sum(1).argsort()[: len(noise) // 2]
    ranked = common[np.argsort(errors[common] / np.maximum(sizes[common], np.finfo(float).eps))]
    best = ranked[: int(_TYPICAL_SHARE * len(ranked))]
    chosen, top = [best[0]], noise[:, spans(networks.vae.sizes)[-1]]
    while len(chosen) < _EXAMPLES:
        distances = np.square(top[best, None] - top[chosen]).sum(2).min(1)
        chosen.append(best[distances.argmax()])
    return np.array(chosen)


def _from_layer(networks: Networks, noise: Floats, layer: int) -> Floats:
    """The images, decoded with no noise below this layer."""
    is_kept = np.arange(noise.shape[1]) >= spans(networks.vae.sizes)[layer].start
    return networks.images(networks.latents(noise * is_kept))


def _explained(networks: Networks, images: Floats) -> list[float]:
    """For each layer, the R² of the images when they are decoded from it and those above it."""
    noise, total = networks.noise(images), np.nansum((images - networks.mean_image) ** 2)
    layers = range(len(networks.vae.sizes))
    errors = (np.nansum((images - _from_layer(networks, noise, x)) ** 2) for x in layers)
    return [float(1 - each / total) if total else 0.0 for each in errors]


def _notes(
    hierarchy: Hierarchy, sizes: tuple[int, ...], explained: Sequence[float], timed_out: bool
) -> Iterator[Note]:
    if not hierarchy.masks:
        yield note("no-latents", "No latent moves the pixels, so all are unplaced.")
        return
    top = f", and the top layer alone {max(explained[-1], 0):.0%}" * (len(explained) > 1)
    yield note(
        "latent-layers",
        f"From the pixels up, the layers' sizes are {','.join(map(str, hierarchy.sizes))}. They"
        f" reconstruct {max(explained[0], 0):.0%} of the variance of held-out images{top}.",
    )
    if unused := sum(sizes) - len(hierarchy.latents):
        yield note(
            "unused-latents",
            f"Left out {unused} of the {sum(sizes)} latents, which hardly moved the pixels or were"
            " left with under two children.",
        )
    yield note(
        "pixel-edges",
        "The decoder ties every lowest latent to every pixel, and the graph keeps each pixel's"
        " strongest. `dicd plot` of the run's folder draws what each latent does.",
    )
    if explained[0] < _POOR_FIT and not timed_out:
        yield warning(
            "poor-fit",
            "The latents hold little of these images. They may be too few or mostly noise, or need"
            " more --latents.",
        )
