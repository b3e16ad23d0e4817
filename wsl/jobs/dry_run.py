"""`dry_run=true`: all the checks that need no network, and the labels as they were understood."""

import logging
from pathlib import Path

from wsl.core.collection import Collection
from wsl.core.errors import WslError
from wsl.core.settings import MethodSettings
from wsl.data.corrections import Corrections
from wsl.discovery.settings import CaptionsSettings, TagsSettings
from wsl.engine.run import Run
from wsl.loading import load
from wsl.method import Experiment
from wsl.mining.regions import region_extraction
from wsl.webly.concepts import Concepts, has_only_tags
from wsl.webly.settings import WeblySettings

log = logging.getLogger(__name__)


def rehearse(
    method: type[Experiment], run: Run, collection: Collection, settings: MethodSettings
) -> Collection:
    """The labels that training would start from.

    Labels that are too few to learn from get a warning, since seeing them is what helps.
    """
    method.check_suits(collection)
    try:
        if isinstance(settings, CaptionsSettings) or (
            isinstance(settings, WeblySettings) and not has_only_tags(collection)
        ):
            collection = Concepts(run, collection, settings.concepts, settings.synonyms).collection
        collection.check_learnable(method.needs_negatives)
    except WslError as error:
        log.warning("Warning: training would stop here. %s", error)
        return collection
    if isinstance(settings, TagsSettings):  # making this method would fetch its backbone
        if settings.init is not None:
            load(settings.init, "cpu")
        if settings.corrected is not None:
            return Corrections.read(Path(settings.corrected), collection, run.cache).relabelled(
                collection
            )
    elif isinstance(settings, WeblySettings):  # and making this one would parse again
        region_extraction(run, collection.photos, settings)
    else:
        method(run, collection, settings)
    return collection
