"""Tables of the catalogue's data sets, for `varweigh data list` and the manual."""

from collections.abc import Iterable, Sequence

import polars as pl

from varweigh.errors import ConfigError
from varweigh.reference_data.catalogue import Catalogue, DataFile, list_request_urls
from varweigh.reference_data.store import DataStore

_AUTOSOMES_AND_SEX_CHROMOSOMES = (*map(str, range(1, 23)), "X", "Y")


def format_download_size(files: Sequence[DataFile]) -> str:
    """Return the size of the downloads in `files`, with a + if some sizes are unknown."""
    sizes = [file.size for file in files if not file.remote]
    if files and (files[0].remote and not any(sizes)):
        return "remote"
    if not any(sizes):
        return "unknown" if files else "no address"
    return f"{max(sum(filter(None, sizes)) / 1e6, 1):,.0f}{'' if all(sizes) else '+'} MB"


def list_datasets(catalogue: Catalogue, names: Iterable[str], store: DataStore) -> pl.DataFrame:
    """Return a row for each of `names`, on the assembly of `store`."""
    bundles = {bundle: catalogue.expand_names([bundle]) for bundle in catalogue.bundles}
    rows = []
    for name in names:
        dataset = catalogue.datasets[name]
        files = dataset.select_files(store.assembly)
        urls = (list_request_urls(file, _AUTOSOMES_AND_SEX_CHROMOSOMES)[0] for file in files)
        rows.append(
            {
                "name": name,
                "title": dataset.title,
                "bundles": ", ".join(bundle for bundle in bundles if name in bundles[bundle]),
                "download": format_download_size(files),
                "licence": dataset.licence,
                "commercial": "yes" if dataset.commercial else "no",
                "installed": _describe_installation(name, store),
                "urls": " ".join(url for file_urls in urls for url in file_urls),
            }
        )
    return pl.DataFrame(rows)


def _describe_installation(name: str, store: DataStore) -> str:
    try:
        manifest = store.read_manifest(name)
    except ConfigError:
        return "damaged"
    return str(manifest.source.get("release", "yes")) if manifest else ""
